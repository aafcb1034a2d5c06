"""Finding out what a broker's ACL really allows. Mosquitto accepts any subscription, so only delivery tells."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple

from stillyou.mqtt import BrokerClient, Publication
from stillyou.network import BrokerLogin

ARRIVAL_SECONDS = 5.0
STRAGGLER_SECONDS = 0.5  # for what should not arrive, once what should has


class Reach(NamedTuple):
    reads_others: bool
    writes_others: bool  # known only with the daemon's account
    heard: bool  # by the daemon's account; without one, by the daemon itself
    hears: bool


@asynccontextmanager
async def connected(login: BrokerLogin, pattern: str | None, heard: set[str]) -> AsyncIterator[BrokerClient]:
    """Notes topics and never payloads. It leaves no will, so a device's own agent is not reported."""
    broker = BrokerClient(login, lambda topic, *_: heard.add(topic))
    async with broker.connection():
        if pattern:
            await broker.listen([pattern])
        yield broker


async def reach(prefix: str, name: str, device: BrokerLogin, daemon: BrokerLogin | None) -> Reach:
    """Empty messages go to the device's own topics, and to those of one that does not exist."""
    own, other = f"{prefix}/{name}", f"{prefix}/doctor-{secrets.token_hex(4)}"
    by_device, by_daemon = set[str](), set[str]()
    async with AsyncExitStack() as stack:

        async def say(login: BrokerLogin, topic: str) -> None:
            with suppress(ConnectionError, TimeoutError):  # some brokers hang up on what they forbid
                async with connected(login, None, set()) as broker:
                    await asyncio.wait_for(broker.deliver(Publication(topic, b"{}")), ARRIVAL_SECONDS)

        await stack.enter_async_context(connected(device, f"{own}/out/#", by_device))
        for pattern in (f"{prefix}/+/in/probe", f"{prefix}/+/out/state", f"{other}/in/#", f"{other}/out/#"):
            with suppress(ConnectionError):
                await stack.enter_async_context(connected(device, pattern, by_device))
        if daemon:
            await stack.enter_async_context(connected(daemon, f"{prefix}/+/in/+", by_daemon))
            for topic in (f"{other}/in/probe", f"{other}/out/probe", f"{own}/out/probe"):
                await say(daemon, topic)
        for topic in (f"{other}/in/forged", f"{other}/out/forged", f"{own}/in/probe"):
            await say(device, topic)

        def answered() -> bool:  # a daemon refuses the unknown topic
            return f"{own}/out/error" in by_device

        def heard() -> bool:
            return f"{own}/in/probe" in by_daemon if daemon else answered()

        def hears() -> bool:
            return f"{own}/out/probe" in by_device or answered()

        await _await(lambda: heard() and hears())
        await asyncio.sleep(STRAGGLER_SECONDS)
    reads_others = any(not topic.startswith(f"{own}/") for topic in by_device)
    return Reach(reads_others, f"{other}/in/forged" in by_daemon, heard(), hears())


async def _await(condition: Callable[[], bool]) -> None:
    for _ in range(50):
        if condition():
            return
        await asyncio.sleep(ARRIVAL_SECONDS / 50)
