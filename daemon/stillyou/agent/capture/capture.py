"""Starts and stops the capture that suits a session, and starts it again when it fails."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import NoReturn

from stillyou.agent import api, desktop
from stillyou.agent.capture import models, reader, x11
from stillyou.agent.capture.rhythm import embedded
from stillyou.agent.errors import Fault
from stillyou.agent.logind import Session
from stillyou.agent.settings import Settings, model_cache
from stillyou.messages.keys import RhythmHop

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
PATIENCE = 10.0  # a display comes late at a login, and goes early at a logout


async def _open(settings: Settings, session: Session, ids: Sequence[str]) -> AsyncGenerator[list[RhythmHop]]:
    """The session's typing under these models. The first item is empty."""
    cache = model_cache()
    if session.type == "x11":
        models.keep(models.shipped(), cache)  # after an upgrade, the profile needs it for a while yet
    wanted = []
    for model_id in ids:
        if not (model := models.find(model_id, [cache])):
            model = await api.model(settings, model_id)
            models.keep(model, cache)
        wanted.append(model)
    if session.type == "wayland":
        return reader.hops([model.id for model in wanted], cache)
    await desktop.adopt_environment()
    return embedded(x11.key_events(session.display), wanted)


class Capture:
    def __init__(self, settings: Settings, on_hops: Callable[[list[RhythmHop]], None]) -> None:
        self._settings, self._on_hops = settings, on_hops
        self._wanted: tuple[Session, Sequence[str]] | None = None
        self._changed = asyncio.Event()
        self._task: asyncio.Task[NoReturn] | None = None
        self.fault: str | None = None
        self.working = False
        self.failed = False  # the fault has lasted

    def want(self, session: Session | None, ids: Sequence[str] = ()) -> None:
        """Without `ids`, the installed model is used. Any change discards the keys that are not yet in a hop."""
        if (wanted := (session, ids or (models.shipped().id,)) if session else None) != self._wanted:
            self._wanted = wanted
            self._changed.set()
            if self._task:
                self._task.cancel()

    async def run(self) -> NoReturn:
        while True:
            await self._changed.wait()
            self._changed.clear()
            if self._wanted:
                async with asyncio.TaskGroup() as tasks:
                    self._task = tasks.create_task(self._keep_capturing(*self._wanted))

    async def _keep_capturing(self, session: Session, ids: Sequence[str]) -> NoReturn:
        worked = time.monotonic()
        while True:
            try:
                async with aclosing(await _open(self._settings, session, ids)) as stream:
                    async for hops in stream:
                        if self.fault:
                            log.info("typing is captured again")
                        self.working, self.failed, self.fault = True, False, None
                        self._on_hops(hops)
            except Fault as fault:
                worked = time.monotonic() if self.working else worked
                if str(fault) != self.fault:
                    log.error("cannot capture typing: %s", fault)
                self.fault = str(fault)
                self.failed |= time.monotonic() - worked >= PATIENCE
            finally:
                self.working = False
            await asyncio.sleep(RETRY_SECONDS)
