"""What the daemon says over MQTT: states, events from the outbox, and refusals."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import NoReturn

import msgspec

from stillyou.decision.core import KINDS
from stillyou.messages.events import Event, Refusal
from stillyou.messages.names import NAME
from stillyou.messages.wire import BadMessage
from stillyou.service import clock
from stillyou.service.errors import StoreError
from stillyou.service.inbox import Allowance
from stillyou.service.metrics import Metrics
from stillyou.service.mqtt.topics import DeviceTopics
from stillyou.service.store import history, lookup
from stillyou.service.store.partitions import partition_of
from stillyou.service.store.unit_of_work import News, UnitOfWork

log = logging.getLogger(__name__)

AT_ONCE = 200
REFUSAL_BURST, REFUSAL_RATE = 20, 1.0  # for one device


class Publisher:
    """`expel` throws an erased device off the broker, where the broker is the daemon's own."""

    def __init__(
        self, topics: DeviceTopics, work: UnitOfWork, metrics: Metrics, expel: Callable[[str], Awaitable[None]] | None
    ) -> None:
        self._topics, self._work, self._metrics, self._expel = topics, work, metrics, expel
        self._wake = asyncio.Event()
        self._states: dict[str, bytes] = {}
        self._refusals: list[tuple[str, bytes]] = []
        self._allowances: dict[str, Allowance] = {}
        self._on_broker: dict[str, str] = {}  # the uid of each device whose state is retained there
        self._restating: list[str] = []
        self._unstated: set[int] = set()  # partitions
        self._events_due = self._erasures_due = False

    def hear(self, news: News) -> None:
        self._states |= news.states
        self._erasures_due |= news.erasures
        self._events_due |= bool(news.events) or news.foreign
        self._wake.set()

    def hear_refusal(self, device: str, kind: str, why: BadMessage) -> None:
        if len(self._refusals) >= AT_ONCE or not NAME.fullmatch(device):
            return
        if len(self._allowances) > 10_000:
            self._allowances.clear()
        if self._allowances.setdefault(device, Allowance(REFUSAL_BURST, REFUSAL_RATE)).spend(1, clock.now()):
            refusal = Refusal(kind if kind in KINDS else "other", why.reason, why.detail)
            log.debug("%s: refused a message on in/%s: %s", device, refusal.kind, why)
            self._refusals.append((device, msgspec.json.encode(refusal)))
            self._wake.set()

    def restate(self, partitions: Iterable[int]) -> None:
        """The broker may have lost what it retained, or another worker may have left something untold."""
        self._unstated.update(partitions)
        self._events_due = True
        self._wake.set()

    async def run(self) -> NoReturn:
        while True:
            await self._wake.wait()
            self._wake.clear()
            try:
                await self.flush()
            except ConnectionError:
                pass  # all is told again on reconnecting
            except StoreError:
                self._events_due = True
                await asyncio.sleep(0.5)
                self._wake.set()

    async def flush(self) -> None:
        """A device's state goes before its events, so that one who hears an event finds the state to match."""
        if self._erasures_due:
            await self._withdraw_erased()
        if self._unstated:
            names = lookup.uids(self._work.database)
            self._restating = list({*self._restating, *(n for n in names if partition_of(n) in self._unstated)})
            self._unstated.clear()
        states, events = self._due_states(), self._due_events()
        refusals, self._refusals = self._refusals, []
        await self._topics.publish(
            *((device, "state", state) for device, state in states.items()),
            *((event.device, "event", msgspec.json.encode(event.public())) for event in events),
            *((device, "error", refusal) for device, refusal in refusals),
        )
        if events:
            self._note_delivered(events)
        if self._restating or self._events_due:
            self._wake.set()

    def _due_states(self) -> dict[str, bytes]:
        """All that have changed here, and a share of those to be read from the store, so that no event waits long."""
        holds = self._work.assignment.holds
        states = {name: state for name, state in self._states.items() if holds(name)}
        self._restating += [name for name in states if name not in self._on_broker or len(states) > 10 * AT_ONCE]
        states = dict(
            islice(((name, state) for name, state in states.items() if name in self._on_broker), 10 * AT_ONCE)
        )
        if unread := [name for name in self._restating[-AT_ONCE:] if holds(name)]:
            self._on_broker |= lookup.uids(self._work.database, unread)
            states |= lookup.payloads(self._work.database, unread)
        del self._restating[-AT_ONCE:]
        self._states = {}
        return states

    def _due_events(self) -> list[Event]:
        if not self._events_due:
            return []
        with self._work.database.transaction() as connection:
            events = history.pending(connection, history.MQTT, AT_ONCE, self._work.assignment.partitions())
        self._events_due = len(events) == AT_ONCE
        return events

    def _note_delivered(self, events: list[Event]) -> None:
        with self._work.database.transaction(durable=False) as connection:
            history.delivered(connection, history.MQTT, events)
        for event in events:
            log.info("%s: %s (%s)%s", event.device, event.type, event.reason, "" if event.enforce else ", not enforced")
            self._metrics.events.labels(event.type).inc()

    async def _withdraw_erased(self) -> None:
        self._erasures_due = False
        try:
            for name in self._work.erased(self._on_broker):
                if self._expel:
                    await self._expel(name)
                await self._topics.publish((name, "state", b""))
                del self._on_broker[name]
        except (ConnectionError, StoreError):
            self._erasures_due = True
            raise
