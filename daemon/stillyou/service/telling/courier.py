"""One integration's sends: from its queue in the store, and from memory while the store cannot take an event."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable
from functools import partial

import msgspec
from prometheus_client import Counter

from stillyou.actions.base import AT_ONCE, LEADS_TO, Action, Failed, Integration, Owner, Rejected, Standing
from stillyou.messages.events import Event
from stillyou.service import clock, logs
from stillyou.service.errors import StoreError
from stillyou.service.saving.news import News
from stillyou.service.store import history, lookup, queues
from stillyou.service.store.database import Database

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY, REST = 1.0, 60.0, 1.0  # seconds
FOLLOWER_WAITS = 0.2  # for a save that is merely slow, since the leader would send the event again
REMEMBERED = 10_000  # events
EVENTS_BACK = 20  # among which the last change of state is sought
OUTCOMES = ("delivered", "failed", "rejected", "expired")


class Courier:
    """A device is `busy` from the start of a send until the store knows the outcome."""

    def __init__(
        self, settings: Integration, action: Action, database: Database, counter: Counter, wake: Callable[[], None]
    ) -> None:
        self.settings, self.action, self._database, self._wake = settings, action, database, wake
        self.busy: dict[str, asyncio.Task[None] | None] = {}
        self.outcomes: list[tuple[queues.Head, float | None]] = []  # with the time of the next try, if any
        self._counters = {outcome: counter.labels(settings.label, outcome) for outcome in OUTCOMES}
        self._trouble = logs.Trouble(log, f"the integration {settings.label} works again")
        self._failures, self._rest_until = 0, 0.0
        self._unsent: dict[str, Event] = {}  # by id, those that this daemon has told lately
        self._sent_ahead: dict[str, None] = {}  # by id, to be passed over when they come up in the queue
        self._ahead: dict[str, asyncio.Task[None]] = {}  # by device
        self._room_ahead = asyncio.Semaphore(AT_ONCE)

    @property
    def sending(self) -> list[asyncio.Task[None]]:
        return [task for task in self.busy.values() if task and not task.done()]

    @property
    def sending_ahead(self) -> list[asyncio.Task[None]]:
        return list(self._ahead.values())

    def settled(self, count: int) -> None:
        """The store has taken so many of the outcomes."""
        for head, _ in self.outcomes[:count]:
            del self.busy[head.device]
        del self.outcomes[:count]

    def take(self, heads: Iterable[queues.Head], now: float, monitor: bool) -> None:
        room, expired = AT_ONCE - len(self.sending) if now >= self._rest_until else 0, 0
        for head in (head for head in heads if head.device not in self.busy and head.device not in self._ahead):
            if not head.event or head.event.id in self._sent_ahead or self._has_expired(head.event):
                expired += head.event is not None and head.event.id not in self._sent_ahead
                self.busy[head.device] = None
                self.outcomes.append((head, None))
                self._wake()
            elif room > 0:
                room -= 1
                # Monitor mode may have been turned on while the event waited.
                event = msgspec.structs.replace(head.event, enforce=head.event.enforce and head.enforce and not monitor)
                self.busy[head.device] = asyncio.create_task(self._send_head(head, event))
        if expired:
            self._counters["expired"].inc(expired)
            log.warning("the integration %s: events expired undelivered: %d", self.settings.label, expired)

    async def _send_head(self, head: queues.Head, event: Event) -> None:
        again = None if await self._send(event) else clock.now() + _delay(head.attempts)
        self.outcomes.append((head, again))
        self._wake()

    def hear(self, news: News, leading: bool) -> None:
        """What the store could not take is sent from here, after its device's earlier events."""
        self._unsent.update((event.id, event) for event in news.events if self.settings.wants(event))
        if news.erasures or not leading:  # what is in the store has gone with its device, or is the leader's to send
            self._unsent = {key: event for key, event in self._unsent.items() if self._is_unsaved(event.device)}
        _trim(self._unsent)
        for event in news.events:
            if event.device not in self._ahead and event.id in self._unsent and self._is_unsaved(event.device):
                self._ahead[event.device] = asyncio.create_task(self._send_ahead(event.device, leading))

    async def _send_ahead(self, device: str, leading: bool) -> None:
        attempts = 0
        try:
            await asyncio.sleep(0 if leading else FOLLOWER_WAITS)
            if under_way := self.busy.get(device):
                await asyncio.wait([under_way])
            while self._is_unsaved(device) and (event := self._first_unsent(device)):
                async with self._room_ahead:
                    done = await self._send(event)
                if done:
                    self._sent_ahead[event.id], attempts = None, 0
                    _trim(self._sent_ahead)
                else:
                    await asyncio.sleep(_delay(attempts := min(attempts + 1, 3)))
        finally:
            del self._ahead[device]
            self._wake()

    def _is_unsaved(self, device: str) -> bool:
        return device in self._database.unsaved.changes

    def _first_unsent(self, device: str) -> Event | None:
        return next((it for it in self._unsent.values() if it.device == device and not self._has_expired(it)), None)

    def _has_expired(self, event: Event) -> bool:
        return clock.now() - event.time.timestamp() > self.settings.expires

    async def _send(self, event: Event) -> bool:
        """False if it is to be tried again."""
        name = self.settings.label
        try:
            if self.settings.wants(event):  # still, after a reload
                await self.settings.deliver(self.action, event, partial(self._owner, event))
                self._counters["delivered"].inc()
                self._trouble.end()
            self._failures = 0
        except Rejected as why:
            self._counters["rejected"].inc()
            log.warning("the integration %s dropped an event of %s: %s", name, event.device, why)
        except Exception as why:
            if isinstance(why, Failed | StoreError):
                self._trouble.begin(f"the integration {name} failed, and will be tried again: {why}")
            else:
                logs.unexpected(log, f"the integration {name} failed", why)
            self._counters["failed"].inc()
            self._failures += 1
            if self._failures >= AT_ONCE:  # the receiver is down, and a long queue must not hammer it or the store
                self._rest_until = clock.now() + REST
            return False
        self._unsent.pop(event.id, None)
        return True

    def _owner(self, event: Event) -> Owner:
        users = lookup.users_named(self._database, event.user)
        elsewhere = [
            Standing(other.state, self._standing(name).reason)
            for name, other in lookup.states_of_user(self._database, event.user).items()
            if other.enforce and name != event.device
        ]
        return Owner(users[0][0].subject if users else None, elsewhere, self._standing(event.device, event.seq))

    def _standing(self, device: str, before: int | None = None) -> Standing:
        earlier = (marked.event for marked in history.recent(self._database, device, EVENTS_BACK, before))
        return next((Standing(LEADS_TO[e.type], e.reason) for e in earlier if e.type in LEADS_TO), Standing("trusted"))


def _delay(attempts: int) -> float:
    return min(FIRST_RETRY * 2.0 ** min(attempts, 20), LAST_RETRY) * random.uniform(0.5, 1)


def _trim(remembered: dict[str, Event] | dict[str, None]) -> None:
    while len(remembered) > REMEMBERED:
        del remembered[next(iter(remembered))]
