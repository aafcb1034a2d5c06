"""Waiting, but not for ever."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from stillyou.agent.errors import Fault


async def wait(event: asyncio.Event, seconds: float) -> None:
    """Until the event is set, which clears it, or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


async def becomes_true(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    return condition()


async def until(condition: Callable[[], bool], seconds: float, complaint: str) -> None:
    if not await becomes_true(condition, seconds):
        raise Fault(complaint)
