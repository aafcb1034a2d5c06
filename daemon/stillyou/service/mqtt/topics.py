"""The daemon's connection to its broker, in terms of devices and kinds of message."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from stillyou.connection import Connection

from .settings import BrokerSettings

PING_SECONDS = 3.0


class DeviceTopics:
    """Calls `on_message(device, kind, payload)` for each live message on `<prefix>/<device>/in/<kind>`.

    `on_connected(True)` means subscribed. An exception from either callback ends `run()`.
    """

    def __init__(
        self,
        settings: BrokerSettings,
        on_message: Callable[[str, str, bytes], None],
        on_connected: Callable[[bool], None],
        subscribe: bool = True,
    ) -> None:
        self._prefix, self._on_message = settings.prefix, on_message
        subscription = f"{settings.prefix}/+/in/+" if subscribe else None
        self._connection = Connection(
            settings.login(), subscription, self._receive, on_connected, ping_seconds=PING_SECONDS
        )

    async def run(self) -> NoReturn:
        """Stay connected until cancelled."""
        await self._connection.run()

    async def publish(self, *messages: tuple[str, str, bytes]) -> None:
        """Each is (device, kind, payload), and a state is retained. Raises `ConnectionError` while the broker is away.

        All leave, in order, before anything else gets a turn; it then waits for the broker's acknowledgements.
        """
        connection = self._connection
        ids = [
            connection.send(f"{self._prefix}/{device}/out/{kind}", payload, retain=kind == "state")
            for device, kind, payload in messages
        ]
        await asyncio.gather(*(connection.acknowledgement(packet_id) for packet_id in ids if packet_id))

    async def ping(self) -> None:
        await self._connection.ping()

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        levels = topic.rsplit("/", 3)
        if not retained and len(levels) == 4:
            self._on_message(levels[1], levels[3], payload)
