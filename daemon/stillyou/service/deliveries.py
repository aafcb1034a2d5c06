"""Events from the outbox to the integrations: at least once, in order for each device, and until they expire."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import msgspec
from prometheus_client import Counter

from stillyou.actions.base import AT_ONCE, Action, Failed, Integration, Owner, Rejected
from stillyou.messages.events import Event
from stillyou.service import clock, logs
from stillyou.service.errors import Problem, StoreError
from stillyou.service.metrics import Metrics
from stillyou.service.store import history, lookup, queues
from stillyou.service.store.database import Database, Transaction
from stillyou.service.store.unit_of_work import News

log = logging.getLogger(__name__)

POLL = 1.0  # seconds; another process may have written events
GATHER = 0.02  # lets devices hear of an event first, and makes one write of many outcomes
FIRST_RETRY, LAST_RETRY = 1.0, 60.0
MIRROR_ALL_EVERY = 30.0
ORPHANS_KEPT = 86_400.0
HEADS = 4 * AT_ONCE  # read at a time
OUTCOMES = ("delivered", "failed", "rejected", "expired")


def open_all(integrations: Sequence[Integration]) -> dict[str, tuple[Integration, Action]]:
    """By name, with their secrets read."""
    opened = {}
    for integration in integrations:
        if (name := integration.label) in opened:
            raise Problem(f"two integrations are named {name}; give each a name of its own")
        try:
            opened[name] = integration, integration.open()
        except ValueError as error:
            raise Problem(f"the integration {name}: {error}") from None
    return opened


class Courier:
    """One integration's sends. A device is `busy` from the start of a send until the store knows the outcome."""

    def __init__(self, settings: Integration, action: Action, database: Database, counter: Counter) -> None:
        self.settings, self.action, self._database = settings, action, database
        self.busy: dict[str, asyncio.Task[None] | None] = {}
        self.outcomes: list[tuple[queues.Head, float | None]] = []  # with the time of the next try, if any
        self._counters = {outcome: counter.labels(settings.label, outcome) for outcome in OUTCOMES}
        self._trouble = logs.Trouble(log, f"the integration {settings.label} works again")
        self._failures, self._rest_until = 0, 0.0

    @property
    def sending(self) -> list[asyncio.Task[None]]:
        return [task for task in self.busy.values() if task and not task.done()]

    def settled(self) -> None:
        for head, _ in self.outcomes:
            del self.busy[head.device]
        self.outcomes.clear()

    def take(self, heads: list[queues.Head], now: float, monitor: bool, wake: Callable[[], None]) -> None:
        room, expired = AT_ONCE - len(self.sending) if now >= self._rest_until else 0, 0
        for head in (head for head in heads if head.device not in self.busy):
            if head.time is None or now - head.time > self.settings.expires:
                expired += head.time is not None
                self.busy[head.device] = None
                self.outcomes.append((head, None))
                wake()
            elif room > 0:
                room -= 1
                self.busy[head.device] = task = asyncio.create_task(self._send(head, monitor))
                task.add_done_callback(lambda _: wake())
        if expired:
            self._counters["expired"].inc(expired)
            log.warning("the integration %s: events expired undelivered: %d", self.settings.label, expired)

    async def _send(self, head: queues.Head, monitor: bool) -> None:
        name, again = self.settings.label, None
        try:
            event = history.read_event(head.body)
            if monitor or not lookup.read_state(head.status).enforce:  # it may have changed while the event waited
                event = msgspec.structs.replace(event, enforce=False)
            if self.settings.wants(event):  # still, after a reload
                await self.settings.deliver(self.action, event, partial(self._owner, event))
                self._counters["delivered"].inc()
                self._trouble.end()
            self._failures = 0
        except Rejected as why:
            self._counters["rejected"].inc()
            log.warning("the integration %s dropped an event of %s: %s", name, head.device, why)
        except Exception as why:
            if isinstance(why, Failed | StoreError):
                self._trouble.begin(f"the integration {name} failed, and will be tried again: {why}")
            else:
                logs.unexpected(log, f"the integration {name} failed", why)
            self._counters["failed"].inc()
            self._failures += 1
            if self._failures >= AT_ONCE:  # the receiver is down, and a long queue must not hammer it or the store
                self._rest_until = clock.now() + POLL
            again = clock.now() + min(FIRST_RETRY * 2 ** min(head.attempts, 20), LAST_RETRY) * random.uniform(0.5, 1)
        self.outcomes.append((head, again))

    def _owner(self, event: Event) -> Owner:
        users, states = (
            lookup.users_named(self._database, event.user),
            lookup.states_of_user(self._database, event.user),
        )
        others = [other.state for name, other in states.items() if other.enforce and name != event.device]
        return Owner(users[0][0].subject if users else None, others)


class Deliveries:
    """Of several workers on one store, only the one that is `leading` delivers. `monitoring` is the policy's mode."""

    def __init__(
        self,
        database: Database,
        metrics: Metrics,
        integrations: Sequence[Integration],
        leading: Callable[[], bool] = lambda: True,
        monitoring: Callable[[], bool] = lambda: False,
    ) -> None:
        self._database, self._leading, self._monitoring = database, leading, monitoring
        self._counter = Counter(
            "stillyou_deliveries", "Tries to deliver an event", ["integration", "outcome"], registry=metrics.registry
        )
        self._couriers: dict[str, Courier] = {}
        self._closing: set[asyncio.Future[None]] = set()
        self._wake = asyncio.Event()
        self._changed: set[str] = set()
        self._started, self._mirrored = False, 0.0
        self._orphans_due = 0.0
        self.configure(integrations)

    def configure(self, integrations: Sequence[Integration]) -> None:
        """Read all secrets anew. After a `Problem`, nothing has changed. Sends that have begun may finish."""
        opened, before = open_all(integrations), self._couriers
        self._couriers = {}
        for name in before.keys() - opened.keys():
            log.warning("the integration %s has left the config, and gets no more events", name)
        for courier in before.values():
            self._retire(courier.action, courier.sending)
        for name, (settings, action) in opened.items():
            self._couriers[name] = courier = before.get(name) or Courier(
                settings, action, self._database, self._counter
            )
            courier.settings, courier.action = settings, action
        self._started = False
        self._wake.set()

    def public_keys(self) -> dict[str, Any]:
        """The JSON Web Key Set that verifies CAEP tokens."""
        keys = {key["kid"]: key for courier in self._couriers.values() for key in courier.action.public_keys}
        return {"keys": list(keys.values())}

    def hear(self, news: News) -> None:
        if any(courier.action.mirrors for courier in self._couriers.values()):
            self._changed.update(news.states)
            self._mirrored = 0.0 if news.erasures else self._mirrored
        if news.events or news.foreign:
            self._wake.set()

    async def run(self) -> NoReturn:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL):
                    await self._wake.wait()
                await asyncio.sleep(GATHER)
            self._wake.clear()
            try:
                if self._leading():
                    self._turn()
                elif self._started:
                    await self._stop(0)
            except StoreError:  # the pipeline reports it; outcomes wait in memory
                await asyncio.sleep(POLL)

    async def close(self) -> None:
        """What is unsent after a second waits in the store."""
        await self._stop(1)

    def _turn(self) -> None:
        now, couriers = clock.now(), self._couriers
        with self._database.transaction(durable=False) as connection:
            self._settle(connection)
            if not self._started:
                queues.make_all_due(connection)
            if not self._started or now > self._orphans_due:
                self._tend_orphans(connection, now)
            new = queues.sort(connection, {name: each.settings.wants for name, each in couriers.items()})
            heads = {name: queues.heads(connection, name, now, HEADS) for name in couriers}
        if not self._started:
            self._started, self._mirrored = True, 0.0
        for courier in couriers.values():
            courier.settled()
        self._mirror(now, {event.device for event in new})
        for name, courier in couriers.items():
            courier.take(heads[name], now, self._monitoring(), self._wake.set)
        if len(new) == queues.SORTED_AT_ONCE:
            self._wake.set()

    def _tend_orphans(self, connection: Transaction, now: float) -> None:
        """An integration may have left the config by accident, so what waits for it is kept for a day."""
        for name, waiting in queues.lengths(connection).items():
            if name not in self._couriers:
                dropped = queues.drop_before(connection, name, now - ORPHANS_KEPT)
                text = "the integration %s is not in the config; events kept for it: %d; dropped after a day: %d"
                log.warning(text, name, waiting - dropped, dropped)
        self._orphans_due = now + 3600

    def _settle(self, connection: Transaction) -> None:
        for name, courier in self._couriers.items():
            queues.settle(connection, name, courier.outcomes)

    def _mirror(self, now: float, eventful: Collection[str]) -> None:
        mirrors = [courier.action for courier in self._couriers.values() if courier.action.mirrors]
        changed = self._changed.union(eventful)
        complete = now - self._mirrored > MIRROR_ALL_EVERY or len(changed) > 1000
        if mirrors and (complete or changed):
            payloads = lookup.payloads(self._database, None if complete else changed)
            states = {name: lookup.read_state(payload) for name, payload in payloads.items()}
            for action in mirrors:
                action.mirror(states, complete=complete)
            self._mirrored = now if complete else self._mirrored
        self._changed.clear()

    def _retire(self, action: Action, sending: Collection[Awaitable[None]]) -> None:
        async def close_when_idle() -> None:
            try:
                await asyncio.gather(*sending, return_exceptions=True)
            finally:
                await action.close()

        self._closing.add(closing := asyncio.create_task(close_when_idle()))
        closing.add_done_callback(self._closing.discard)

    async def _stop(self, grace: float) -> None:
        self._started = False
        if sending := [task for courier in self._couriers.values() for task in courier.sending]:
            await asyncio.wait(sending, timeout=grace)
        for task in (*sending, *self._closing):
            task.cancel()
        closing = [courier.action.close() for courier in self._couriers.values()]
        await asyncio.gather(*sending, *self._closing, *closing, return_exceptions=True)
        with suppress(StoreError), self._database.transaction() as connection:
            self._settle(connection)
        for courier in self._couriers.values():
            courier.outcomes.clear()
            courier.busy.clear()
