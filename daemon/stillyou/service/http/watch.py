"""Waiting for a device's stored state to change. One query a second serves all who wait."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

from stillyou.service.errors import StoreError
from stillyou.service.saving.news import News
from stillyou.service.store import lookup
from stillyou.service.store.database import Database

POLL = 1.0
AT_ONCE = 500
WAITS_A_DEVICE = 16  # one more ends the oldest


class Watch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, dict[asyncio.Event, bytes]] = {}

    async def change(self, name: str, state: bytes, seconds: float) -> None:
        """Return when the device's state is no longer this one, or the time is up."""
        waiting, changed = self._waiting.setdefault(name, {}), asyncio.Event()
        waiting[changed] = state
        for oldest in list(waiting)[:-WAITS_A_DEVICE]:
            oldest.set()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), seconds)
        finally:
            del waiting[changed]
            if not waiting:
                del self._waiting[name]

    def hear(self, news: News) -> None:
        self._wake(news.states)

    def release_all(self) -> None:
        self._wake(dict.fromkeys(self._waiting, b""))

    async def run(self) -> NoReturn:
        """Other processes write too, and no listener here is told of it."""
        while True:
            await asyncio.sleep(POLL)
            names = list(self._waiting)
            for start in range(0, len(names), AT_ONCE):
                with suppress(StoreError):
                    self._wake(await asyncio.to_thread(self._read, names[start : start + AT_ONCE]))

    def _read(self, names: list[str]) -> dict[str, bytes]:
        return dict.fromkeys(names, b"") | lookup.payloads(self._database, names)

    def _wake(self, states: Mapping[str, bytes]) -> None:
        for name in states.keys() & self._waiting.keys():
            for changed, known in self._waiting[name].items():
                if states[name] != known:
                    changed.set()
