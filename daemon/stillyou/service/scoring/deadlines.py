"""What time alone does to devices. A challenge runs out only after every answer that came in time has been heard."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from stillyou.decision.device import Device
from stillyou.messages.wire import BadMessage
from stillyou.service import clock
from stillyou.service.saving.store_sync import StoreSync
from stillyou.service.scoring.pipeline import Pipeline
from stillyou.service.store.partitions import Assignment

log = logging.getLogger(__name__)

TICK = 0.25  # seconds
OUTAGE = 3.0  # a longer silence of the daemon or the broker gives open challenges their time again

# Returns once all that the broker had taken has been submitted. Raises `ConnectionError` while it is away.
HearOut = Callable[[], Awaitable[None]]


class Deadlines:
    def __init__(self, store: StoreSync, pipeline: Pipeline, assignment: Assignment) -> None:
        self._store, self._core, self._pipeline, self._assignment = store, store.core, pipeline, assignment
        self._listening_at = 0.0  # when an answer could last have reached us
        self._queued: dict[Device, asyncio.Task[None]] = {}

    def interrupt(self) -> None:
        """Answers may have been lost."""
        self._listening_at = 0.0

    def shift(self, step: float) -> None:
        """The clock has jumped ahead. Challenges and pauses keep the time that they had left."""
        log.warning("the system clock was set forward by %.0f s, and is followed", step)
        self._listening_at += step
        self._core.shift_deadlines(step)
        self._store.commit()

    async def run(self, hear_out: HearOut) -> NoReturn:
        while True:
            await asyncio.sleep(TICK)
            await self.tick(hear_out)

    async def tick(self, hear_out: HearOut) -> None:
        waiting = [device for device in self._core.journal.waiting if self._assignment.holds(device.name)]
        for device in waiting:
            device.catch_up(clock.now())
        self._store.commit()
        asked, challenged = clock.now(), [device for device in waiting if device.record.state == "challenged"]
        if challenged:
            try:
                await hear_out()
            except ConnectionError:
                return self.interrupt()
            await self._store.catch_up()  # an operator may have vouched in time
        challenged = [device for device in challenged if self._core.devices.get(device.name) is device]
        if clock.now() - self._listening_at > OUTAGE:
            self._extend(challenged)
        elif self._store.unreadable:  # no token can be checked, so no browser can answer
            self._extend([device for device in challenged if device.record.kind == "browser" and _is_close(device)])
        self._listening_at = clock.now()
        for device in challenged:
            if device.is_overdue(asked) and device not in self._queued:
                self._queued[device] = asyncio.create_task(self._run_out(device, asked))
        return None

    def _extend(self, devices: list[Device]) -> None:
        self._core.extend_challenges(clock.now(), devices)
        self._store.commit()

    async def _run_out(self, device: Device, asked: float) -> None:
        """It queues behind the device's messages, so an answer counts from when it arrived."""

        def unless_answered(it: Device, now: float) -> None:
            if it.is_overdue(asked):
                it.run_out(now)

        with suppress(BadMessage):
            await self._pipeline.act(device.name, unless_answered)
        del self._queued[device]


def _is_close(device: Device) -> bool:
    return device.is_overdue(clock.now() + device.policy.answer_within / 2)
