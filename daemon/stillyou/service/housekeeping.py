"""Work that can wait, done in pieces so small that no lock waits for it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from stillyou.service import clock
from stillyou.service.errors import StoreError
from stillyou.service.saving.news import News
from stillyou.service.saving.store_sync import StoreSync
from stillyou.service.scoring.inbox import Inbox
from stillyou.service.store import history, traces
from stillyou.service.store.partitions import Assignment

log = logging.getLogger(__name__)

EVERY, RETRY, RETRY_TRACES = 30.0, 1.0, 3600.0  # seconds
REST = 0.05  # between pieces; it lets other writers in
DEVICES_AT_ONCE = 500


class Housekeeping:
    def __init__(
        self, store: StoreSync, inbox: Inbox, assignment: Assignment, keep_events: Callable[[], float]
    ) -> None:
        self._store, self._inbox, self._assignment, self._keep_events = store, inbox, assignment, keep_events
        self.due = asyncio.Event()
        self._traces, self._traces_due = 0, 0.0

    def hear(self, news: News) -> None:
        if news.many_since is not None:  # some may have deadlines
            self.due.set()

    async def run(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        while True:
            timer = loop.call_later(EVERY, self.due.set)
            self._inbox.forget_idle(loop.time())
            try:
                await self._store.load_due()
            except StoreError:  # whoever saves devices reports it
                loop.call_later(RETRY, self.due.set)
            await self.release_idle_devices()
            await self.forget_old_events(until=loop.time() + EVERY)
            await self.remove_traces()
            await self.due.wait()
            self.due.clear()
            timer.cancel()

    async def release_idle_devices(self) -> None:
        store = self._store
        for index, device in enumerate(list(store.core.devices.values()), 1):
            if self._assignment.holds(device.name) and store.core.devices.get(device.name) is device:
                device.catch_up(clock.now())
                store.commit()
            needed = (store.room_for_idle >= 0 or device.must_stay(clock.now())) and self._assignment.holds(device.name)
            if not needed and store.is_saved(device) and not self._inbox.peek(device.name):
                store.release(device)
            if not index % DEVICES_AT_ONCE:
                await asyncio.sleep(REST)

    async def forget_old_events(self, until: float) -> None:
        loop, database = asyncio.get_running_loop(), self._store.database
        with suppress(StoreError):
            while self._assignment.leads():
                if not await asyncio.to_thread(history.forget_before, database, clock.now() - self._keep_events()):
                    return None
                if loop.time() > until or self.due.is_set():
                    return self.due.set()
                await asyncio.sleep(REST)
        return None

    async def remove_traces(self) -> None:
        """Finish an erasure or a rotation whose command was killed. That command has had a round to do it."""
        loop, database = asyncio.get_running_loop(), self._store.database
        if loop.time() < self._traces_due or not self._assignment.leads():
            return
        with suppress(StoreError):
            seen, self._traces = self._traces, await asyncio.to_thread(traces.left, database)
            if seen and seen == self._traces:
                try:
                    await asyncio.to_thread(traces.remove, database)
                except StoreError as error:
                    self._traces_due = loop.time() + RETRY_TRACES
                    log.warning(
                        "an erasure or a change of keys is unfinished, and is tried again in an hour: %s", error
                    )
