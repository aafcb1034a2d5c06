"""From the inbox through the engine to the store, in batches, on the event loop."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

from stillyou.decision import answers
from stillyou.decision.device import Device
from stillyou.messages.names import NAME
from stillyou.messages.wire import BadMessage
from stillyou.service import clock, logs
from stillyou.service.disconnects import Disconnects
from stillyou.service.errors import StoreError
from stillyou.service.inbox import BACKLOG, OVERLOADED, Envelope, Inbox, Receipt
from stillyou.service.metrics import Metrics
from stillyou.service.store import history, lookup
from stillyou.service.store.unit_of_work import News, UnitOfWork
from stillyou.verifiers.method import Outcome

log = logging.getLogger(__name__)

BATCH = 128  # messages
BATCH_WAIT = 0.004  # seconds
TICK = 0.5
SAVES_A_TICK = 20  # of the changes that can wait: trust, progress, drift and counts
SYNC_EVERY = 0.02  # less than another process takes to end after its write
STALL = 3.0  # a longer silence of the daemon, the broker or the store is an outage

UNKNOWN_DEVICE = BadMessage("unknown_device", "no such device is registered; add it with 'stillyou device add'")
UNSERVED = BadMessage("overloaded", "no worker serves this device just now; try again")
FAILED = BadMessage("internal", "the daemon could not handle the message; its log says why")


class Pipeline:
    """`listeners` hear what was committed, and `refusal_listeners` what was refused: (device, kind, why)."""

    def __init__(self, work: UnitOfWork, metrics: Metrics, keep_events: float) -> None:
        self.work, self.engine, self.metrics, self.inbox = work, work.engine, metrics, Inbox()
        self.listeners: list[Callable[[News], None]] = []
        self.refusal_listeners: list[Callable[[str, str, BadMessage], None]] = []
        self.keep_events, self.connected = keep_events, False
        self.store_trouble = logs.Trouble(log, "the database works again")
        self._disconnects = Disconnects(self._enqueue, lambda message: self._conclude(message, None))
        self._unknown: set[str] = set()
        self._synced = self._swept = clock.now()
        self._retry_at, self._pinged = 0.0, math.inf
        self._overload = logs.Trouble(log, "the load can be scored again")
        self._next_batch: asyncio.Handle | None = None
        self._checker = ThreadPoolExecutor(1, "answers")
        self._loop = asyncio.get_running_loop()

    def submit(self, device: str, kind: str, payload: bytes, receipt: Receipt | None = None, position: int = 0) -> None:
        """Take a message from any transport. `receipt` hears of it once it is handled or refused."""
        message = device, kind, payload, receipt, position
        if kind != "status" or not self._disconnects.holds(message):
            self._enqueue(message)

    async def handle(self, device: str, kind: str, payload: bytes) -> None:
        """Submit a message and wait for its fate. Raises `BadMessage`."""
        fate: asyncio.Future[BadMessage | None] = self._loop.create_future()
        self.submit(device, kind, payload, fate.set_result)
        if refusal := await asyncio.shield(fate):
            raise BadMessage(refusal.reason, refusal.detail)

    def timeline(self, name: str) -> list[tuple[float, float]]:
        device = self.engine.devices.get(name)
        return device.trust_over_time() if device else []

    def _enqueue(self, message: Envelope) -> None:
        if refusal := self.inbox.put(message, self._loop.time()):
            if refusal is OVERLOADED:
                self._overload.begin("more input arrives than can be scored; shedding that of the busiest devices")
            self._conclude(message, refusal)
        elif not self._next_batch:
            self._next_batch = self._loop.call_later(BATCH_WAIT, self._run_batch)

    def set_connected(self, connected: bool) -> None:
        self.connected = connected
        if connected:
            self.engine.extend_challenges(clock.now())
            self.commit()
        else:
            self._disconnects.drop_all()

    def _run_batch(self) -> None:
        batch = self.inbox.take(BATCH)
        self._next_batch = None
        if (now := clock.now()) - self._synced > SYNC_EVERY or now - self._pinged > STALL:
            self.sync(heard=True)
        handled = [message for message in batch if self._receive(message, now)]
        for failed in self.engine.decide():
            assert failed.error
            logs.unexpected(log, "a hop could not be scored", failed.error)
            self.metrics.failures.inc()
        self.commit()
        for message in handled:
            self._conclude(message, None)
        self.metrics.batch_seconds.observe(clock.now() - now)
        if self.inbox.backlog and not self._next_batch:  # only now, so that what was decided is told first
            self._next_batch = self._loop.call_soon(self._run_batch)

    def _receive(self, message: Envelope, now: float) -> bool:
        """True if the message needs nothing more than this batch."""
        name, kind, payload, receipt, position = message
        if not self.work.assignment.holds(name):  # another worker takes it from the stream
            if receipt:
                receipt(UNSERVED)
            return False
        try:
            if not (device := self.engine.devices.get(name) or self._load(name)):
                self._conclude(message, UNKNOWN_DEVICE)
                return False
            if position > device.record.position:
                device.record.position = position
            if not (attempt := self.engine.receive(device, kind, payload, now)):
                return True
            checked = self._loop.run_in_executor(self._checker, self._check, attempt, device.record.user)
            checked.add_done_callback(lambda done: self._settle(message, attempt, done))
        except BadMessage as refusal:
            self._conclude(message, refusal)
        except Exception as error:
            self._fail(message, error)
        return False

    def _load(self, name: str) -> Device | None:
        if name in self._unknown or not NAME.fullmatch(name):
            return None
        if not (device := self.work.device(name)):
            self._unknown.add(name)
        return device

    def _check(self, attempt: answers.Attempt, user: str) -> Outcome | BadMessage:
        if attempt.method != "grip":
            return attempt.check()
        return attempt.check(lookup.others_credentials(self.work.database, user, "grip"))

    def _settle(self, message: Envelope, attempt: answers.Attempt, done: asyncio.Future[Outcome | BadMessage]) -> None:
        if done.cancelled():
            return None
        if error := done.exception():
            return self._fail(message, error)
        self.sync()
        device = self.engine.devices.get(message[0])
        refusal = answers.settle(device, attempt, done.result(), clock.now()) if device else UNKNOWN_DEVICE
        self.commit()
        return self._conclude(message, refusal)

    def _fail(self, message: Envelope, error: BaseException) -> None:
        if isinstance(error, StoreError):
            self.store_trouble.begin(str(error))
        else:
            logs.unexpected(log, "a message could not be handled", error)
        self.metrics.failures.inc()
        self._conclude(message, FAILED)

    def _conclude(self, message: Envelope, refusal: BadMessage | None) -> None:
        device, kind, _, receipt, _ = message
        self.metrics.count_message(kind, refusal)
        if refusal:
            for listener in self.refusal_listeners:
                listener(device, kind, refusal)
        if receipt:
            receipt(refusal)

    def commit(self, also: Iterable[Device] = ()) -> None:
        """While the store fails, changes and their events wait in memory, and no deadline runs."""
        if not (also or self.engine.journal.urgent) or clock.now() < self._retry_at:
            return None
        try:
            news = self.work.commit(also)
        except StoreError as error:
            self._retry_at = clock.now() + TICK
            self.engine.hold_untold_challenges(clock.now())
            return self.store_trouble.begin(str(error))
        if self.store_trouble.end() > STALL:
            self.engine.extend_challenges(clock.now())
        return self._tell(news)

    def sync(self, *, heard: bool = False) -> None:
        """Take in what another process has changed. `heard` says that the broker has just shown a sign of life."""
        now, last = clock.now(), self._synced
        self._synced = now
        if now - last > STALL or (heard and now - self._pinged > STALL):
            self.engine.extend_challenges(now)
        try:
            news = self.work.refresh()
        except StoreError as error:
            return self.store_trouble.begin(str(error))
        if news:
            self._unknown.clear()
        return self._tell(news)

    def _tell(self, news: News) -> None:
        for listener in self.listeners if news else ():
            listener(news)

    async def run_deadlines(self, ping: Callable[[], Awaitable[None]]) -> None:
        """Only once the broker has answered: while it is silent, no owner's answer can arrive either."""
        if not self.engine.journal.waiting:
            return
        self._pinged = pinged = clock.now()
        with suppress(ConnectionError):
            await ping()
            self.sync(heard=True)
            if not self.store_trouble:
                self.engine.run_deadlines(pinged - (STALL if self.inbox.backlog else 0.0))  # an answer may be waiting
                self.commit()
        self._pinged = math.inf

    def tick(self) -> None:
        """Housekeeping, every `TICK` seconds."""
        self.sync()
        now = clock.now()
        if self.inbox.backlog < BACKLOG / 2:
            self._overload.end()
        self.commit(list(islice(self.engine.journal.touched, SAVES_A_TICK)))
        if now - self._swept > 30 or (self.store_trouble and not self.engine.journal.urgent):
            self._swept = now
            self._sweep(now)

    def _sweep(self, now: float) -> None:
        self.inbox.forget_idle(self._loop.time())
        self._unknown.clear()
        journal = self.engine.journal
        for device in list(self.engine.devices.values()):
            if not (device.must_stay(now) or device in journal.touched or device in journal.urgent):
                self.work.release(device)
        try:
            with self.work.database.transaction() as connection:
                history.forget_before(connection, now - self.keep_events)
        except StoreError as error:
            self.store_trouble.begin(str(error))
        else:
            self.store_trouble.end()

    def drain(self) -> None:
        while self._next_batch:
            self._next_batch.cancel()
            self._run_batch()

    def save(self, names: Container[str]) -> None:
        """Also what could have waited."""
        self._retry_at = 0.0
        self.commit([device for device in self.engine.journal.touched if device.name in names])

    def close(self) -> None:
        self.drain()
        self._checker.shutdown(cancel_futures=True)
        self.save(self.engine.devices)
