"""From the inbox through the core, in batches. Each device's messages are handled in the order of their arrival."""

import asyncio
import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NoReturn

from stillyou.decision import answers
from stillyou.decision.device import Device
from stillyou.messages.events import Event
from stillyou.messages.names import NAME
from stillyou.messages.wire import BadMessage
from stillyou.service import clock
from stillyou.service.metrics import Metrics
from stillyou.service.saving.store_sync import StoreSync
from stillyou.service.scoring import gaps
from stillyou.service.scoring.disconnects import Disconnects
from stillyou.service.scoring.inbox import BACKLOG, BYTES_A_MESSAGE, Action, Envelope, Inbox
from stillyou.service.scoring.outcomes import Outcomes, reply
from stillyou.service.store import lookup
from stillyou.service.store.encoding import Damaged
from stillyou.service.store.partitions import Assignment
from stillyou.verifiers.method import Outcome
from stillyou.verifiers.signals import SIGNAL_OF

log = logging.getLogger(__name__)

BATCH = 256  # messages
TURN, TURN_BYTES, TURN_HOPS = 32, 2 * BYTES_A_MESSAGE, 32  # the most of one device in a batch, so that it stays short
SPACING = 0.04  # seconds between batches, which share a fixed cost, unless someone is waiting
GLANCE, BURST, LONGEST_BURST = 0.002, 12, 0.1  # while a glance finds this much new input, reading goes before scoring

UNKNOWN_DEVICE = BadMessage("unknown_device", "no such device is registered; add it with 'stillyou device add'")
UNSERVED = BadMessage("overloaded", "no worker serves this device just now; try again")
STOPPING = BadMessage("overloaded", "the daemon stopped before it could judge the message")
NOT_LOADED = BadMessage("store", "the device cannot be read from the database just now; try again")


class Pipeline:
    def __init__(self, store: StoreSync, assignment: Assignment, metrics: Metrics) -> None:
        self._store, self._core, self._assignment, self._metrics = store, store.core, assignment, metrics
        self.inbox, self.outcomes = Inbox(), Outcomes(metrics)
        self.disconnects = Disconnects(self._enqueue, self._dismiss)
        self._scoring: dict[Device, list[Envelope]] = {}  # received, and not yet wholly judged
        self._checking: set[str] = set()  # devices whose answer is being checked; their lanes wait for it
        self._checker = ThreadPoolExecutor(1, "answers")
        self._loop, self._wake = asyncio.get_running_loop(), asyncio.Event()
        self._arrived = -math.inf
        self._hurry = asyncio.Event()
        store.on_read = self._hear_read

    def submit(self, device: str, kind: str, payload: bytes, position: int = 0, rewound: bool = False) -> None:
        """Take a message from any transport."""
        self._submit(Envelope(device, kind, payload, None, position, rewound))

    async def handle(self, device: str, kind: str, payload: bytes) -> None:
        """Submit a message, and wait until what it caused has been told. Raises `BadMessage`."""
        await self._ask(Envelope(device, kind, payload))

    async def act(self, device: str, action: Action) -> list[Event]:
        """Change a device after all that it has sent so far, and return the events. It needs no write to succeed."""
        return await self._ask(Envelope(device, "action", action=action))

    def timeline(self, name: str) -> list[tuple[float, float]]:
        device = self._core.devices.get(name)
        return device.trust_over_time() if device else []

    async def _ask(self, envelope: Envelope) -> list[Event]:
        fate: asyncio.Future[list[Event] | BadMessage] = self._loop.create_future()
        self._submit(envelope._replace(reply=fate))
        self._hurry.set()
        if isinstance(result := await fate, BadMessage):
            raise BadMessage(result.reason, result.detail)
        return result

    def _submit(self, envelope: Envelope) -> None:
        if envelope.kind != "status" or not self.disconnects.holds(envelope):
            self._enqueue(envelope)

    def _enqueue(self, envelope: Envelope) -> None:
        self._arrived = self._loop.time()
        if refusal := self.inbox.put(envelope, self._arrived):
            self.outcomes.refuse(envelope, refusal)
        self._wake.set()

    def _dismiss(self, envelope: Envelope) -> None:
        self.outcomes.count(envelope)
        reply(envelope, ())

    async def run(self) -> NoReturn:
        started = -math.inf
        while True:
            await self._wake.wait()
            await self._gather(started + SPACING)
            await self._store.catch_up(self._arrived)
            started = self._loop.time()
            self._wake.clear()
            self._hurry.clear()
            if self._batch():
                self._go_on()

    async def drain(self, seconds: float) -> None:
        """Wait until all that has arrived is handled, if it can be."""
        deadline = self._loop.time() + seconds
        while self._loop.time() < deadline:
            if not (self._wake.is_set() or self._checking or self._store.loading):
                return
            await asyncio.sleep(GLANCE)

    async def finish(self, seconds: float) -> None:
        """At a stop: judge what has arrived, and report what there is no time for."""
        await self.drain(seconds)
        if left := [envelope for name in list(self.inbox.turns()) for envelope in self.inbox.withdraw(name)]:
            log.warning("stopping with %d messages unjudged", len(left))
        for envelope in left:
            self.outcomes.refuse(envelope, STOPPING)

    def _go_on(self) -> None:
        self._wake.set()
        self._hurry.set()

    async def _gather(self, until: float) -> None:
        if not self._hurry.is_set() and until > self._loop.time():
            timer = self._loop.call_later(until - self._loop.time(), self._hurry.set)
            await self._hurry.wait()
            timer.cancel()
        # Input that is stuck in the socket behind one device's burst gets no turn of its own.
        offered, ends = -BURST, self._loop.time() + LONGEST_BURST
        while self.inbox.offered - offered >= BURST and self._loop.time() < ends:
            offered = self.inbox.offered
            await asyncio.sleep(GLANCE if self.inbox.backlog > 1 or self._scoring else 0)

    def _batch(self) -> bool:
        """True if there is more that can be done at once."""
        now, taken, more = clock.now(), 0, False
        for name in self.inbox.turns():
            if device := self._ready(name):
                taken += self._take_turn(device, now)
                more |= name not in self._checking and self.inbox.peek(name) is not None
            if taken >= BATCH:
                more = True
                break
        errors = {failed.device: failed.error for failed in self._core.decide(TURN_HOPS)}
        self._store.commit()
        for device in list(self._scoring):
            error = errors.get(device)
            if error or not self._core.hops_waiting(device):
                refusal = self.outcomes.error(device.name, error) if error else None
                for envelope in self._scoring.pop(device):
                    self._conclude(device, envelope, refusal)
        if self.inbox.backlog < BACKLOG / 2:
            self.outcomes.overload.end()
        self._metrics.batch_seconds.observe(clock.now() - now)
        return more or self._core.hops_waiting() > 0

    def _ready(self, name: str) -> Device | None:
        """The device, if its lane can move."""
        if not self._assignment.holds(name):  # another worker takes its input from the stream
            for envelope in self.inbox.withdraw(name):
                reply(envelope, UNSERVED)
        elif device := self._core.devices.get(name):
            return None if name in self._checking else device
        elif not NAME.fullmatch(name):
            self._refuse_all(name, UNKNOWN_DEVICE)
        else:
            self._store.load(name)
            if self._store.unreadable:  # what was acknowledged waits for the store; a caller can try again
                for envelope in self.inbox.withdraw(name, lambda envelope: envelope.reply):
                    self.outcomes.refuse(envelope, NOT_LOADED)
        return None

    def _hear_read(self, lacking: dict[str, Damaged | None]) -> None:
        for name, damage in lacking.items():
            self._refuse_all(name, self.outcomes.error(name, damage) if damage else UNKNOWN_DEVICE)
        if self.inbox.backlog:
            self._go_on()

    def _refuse_all(self, name: str, refusal: BadMessage) -> None:
        for envelope in self.inbox.withdraw(name):
            self.outcomes.refuse(envelope, refusal)

    def _take_turn(self, device: Device, now: float) -> int:
        taken, size, name = 0, 0, device.name
        while taken < TURN and size < TURN_BYTES and name not in self._checking and (envelope := self.inbox.peek(name)):
            if self._core.hops_waiting(device) >= (TURN_HOPS if envelope.kind in SIGNAL_OF else 1):
                break  # what it sent earlier is judged first
            taken, size = taken + 1, size + len(self.inbox.pop(name).payload)
            try:
                self._receive(device, envelope, now)
            except BadMessage as refusal:
                self.outcomes.refuse(envelope, refusal)
            except Exception as error:
                self.outcomes.refuse(envelope, self.outcomes.error(name, error))
        return taken

    def _receive(self, device: Device, envelope: Envelope, now: float) -> None:
        record = device.record
        if envelope.action:
            before = len(self._core.journal.events)
            envelope.action(device, now)
            return self._conclude(device, envelope, None, self._core.journal.events[before:])
        # Input is taken once; and none from before a verification, which would vouch for it.
        if envelope.rewound and envelope.position <= max(record.position, 1e9 * (record.verified_at or 0.0)):
            return None
        record.position = max(record.position, envelope.position)
        number, payload = gaps.take_number(envelope.payload)
        if number is not None and (missed := gaps.missed_before(record, number)):
            self.outcomes.gap(device, envelope, missed)
        attempt = self._core.receive(device, envelope.kind, payload, now)
        if confirmation := self._core.journal.confirmations.pop(device.name, None):
            self._store.when_told(device, partial(self.outcomes.confirm, device.name, confirmation))
        if not attempt:
            return self._scoring.setdefault(device, []).append(envelope)
        self._checking.add(device.name)
        checked = self._loop.run_in_executor(self._checker, self._check, attempt, record.user)
        return checked.add_done_callback(partial(self._settle, envelope, attempt))

    def _check(self, attempt: answers.Attempt, user: str) -> Outcome | BadMessage:
        is_grip = attempt.method == "grip"
        return attempt.check(lookup.others_credentials(self._store.database, user, "grip") if is_grip else ())

    def _settle(self, envelope: Envelope, attempt: answers.Attempt, done: asyncio.Future[Outcome | BadMessage]) -> None:
        self._checking.discard(envelope.device)
        self._go_on()
        if done.cancelled():
            return
        if error := done.exception():
            self.outcomes.refuse(envelope, self.outcomes.error(envelope.device, error))
        elif device := self._core.devices.get(envelope.device):
            self._conclude(device, envelope, answers.settle(device, attempt, done.result(), clock.now()))
            self._store.commit()
        else:
            self.outcomes.refuse(envelope, UNKNOWN_DEVICE)

    def _conclude(
        self, device: Device, envelope: Envelope, refusal: BadMessage | None, events: Sequence[Event] = ()
    ) -> None:
        self.outcomes.count(envelope, refusal)
        if envelope.reply:
            self._store.when_told(device, partial(reply, envelope, refusal or events))

    def close(self) -> None:
        self._checker.shutdown(cancel_futures=True)
