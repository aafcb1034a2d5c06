"""Keeping one device's flood away from the others' input.

A broker has one queue for each of its clients. A device that sends faster than the daemon reads fills the daemon's,
and everyone's input is then late or dropped. MQTT cannot subscribe to "all but one". So while a device floods, the
daemon subscribes to every other device by name, and hears the flood on a second connection, with a queue of its own.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Set
from contextlib import suppress
from typing import NoReturn

from stillyou.mqtt import BrokerClient, LastingClient, OnMessage
from stillyou.network import BrokerLogin
from stillyou.service.errors import StoreError
from stillyou.service.scoring.inbox import BURST, BYTES_A_MESSAGE, RATE

log = logging.getLogger(__name__)

FLOOD = int(BURST + 2 * RATE)  # messages in one second: more than any device's allowance
EVERYONE = frozenset("+")
CALM_SECONDS = 30.0  # within its allowance, before a device is heard with the others again
ASIDE_READ_SECONDS = 0.001  # of each turn of the event loop


class Floods:
    def __init__(
        self, login: BrokerLogin, prefix: str, on_message: OnMessage, registered: Callable[[], Collection[str]]
    ) -> None:
        self._prefix, self._registered = prefix, registered
        self._sent: defaultdict[str, int] = defaultdict(int)  # in this second
        self._flooding: dict[str, float] = {}  # with the time when each last sent too much
        self._began = asyncio.Event()
        self._aside = LastingClient(
            login, _nothing, on_message, lambda _: self._began.set(), read_seconds=ASIDE_READ_SECONDS
        )
        self._heard_on: dict[BrokerClient, Set[str]] = {}  # the devices that each connection is subscribed to
        self._possible = True

    def count(self, device: str, size: int) -> None:
        sent = self._sent[device] = self._sent[device] + 1 + size // BYTES_A_MESSAGE
        if sent > FLOOD and device not in self._flooding and self._possible:
            log.warning("%r floods the broker; some of its input is lost, and the rest is read apart", device[:64])
            self._flooding[device] = time.monotonic()
            self._began.set()

    async def watch(self, main: LastingClient) -> NoReturn:
        """Once a second during a flood, so that a device which is registered meanwhile is heard too."""
        aside: asyncio.Task[NoReturn] | None = None
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._began.wait()
                self._began.clear()
                self._release_the_calm()
                if self._flooding and not aside:
                    aside = asyncio.create_task(self._aside.run())
                if aside:
                    with suppress(ConnectionError, StoreError):
                        await self._arrange(main)
                        if not self._flooding and self._heard_on.get(main.current) == EVERYONE:
                            aside.cancel()
                            aside = None
        finally:
            if aside:
                aside.cancel()

    def _release_the_calm(self) -> None:
        now = time.monotonic()
        for device, since in list(self._flooding.items()):
            if self._sent[device] > RATE:
                self._flooding[device] = now
            elif now - since > CALM_SECONDS:
                log.info("%r has stopped flooding the broker", device[:64])
                del self._flooding[device]
        self._sent.clear()

    async def _arrange(self, main: LastingClient) -> None:
        live = [each.current for each in (main, self._aside) if each.connected]
        self._heard_on = {broker: self._heard_on[broker] for broker in live if broker in self._heard_on}
        others = set(await asyncio.to_thread(self._registered)) - self._flooding.keys() if self._flooding else EVERYONE
        try:
            await self._subscribe(main.current, others, at_first=EVERYONE, qos=0)
        except ConnectionError:
            await main.current.listen([self._pattern("+")], qos=0)
            log.warning("the broker refuses a subscription for each device, so floods cannot be read apart")
            self._possible, self._flooding, self._heard_on = False, {}, {main.current: EVERYONE}
        if self._aside.connected:  # at QoS 1, for which a broker bounds its queue
            await self._subscribe(self._aside.current, self._flooding.keys(), at_first=set(), qos=1)

    async def _subscribe(self, broker: BrokerClient, devices: Set[str], at_first: Set[str], qos: int) -> None:
        """The new ones first, so that nothing falls between, but both at once: replies wait behind the flood."""
        before, self._heard_on[broker] = self._heard_on.get(broker, at_first), set(devices)
        new, old = ([self._pattern(name) for name in names] for names in (devices - before, before - devices))
        await asyncio.gather(broker.listen(new, qos), broker.ignore(old))

    def _pattern(self, device: str) -> str:
        return f"{self._prefix}/{device}/in/+"


async def _nothing(_: BrokerClient) -> None:
    pass
