"""The daemon's connection to its broker, in terms of devices and kinds of message."""

from collections.abc import Callable
from typing import NoReturn

from stillyou.mqtt import BrokerClient, LastingClient, Publication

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
        self._subscribe = subscribe
        self._broker = LastingClient(
            settings.login(), self._prepare, self._receive, on_connected, ping_seconds=PING_SECONDS
        )

    async def run(self) -> NoReturn:
        """Stay connected until cancelled."""
        await self._broker.run()

    async def publish(self, *messages: tuple[str, str, bytes]) -> None:
        """Each is (device, kind, payload), and a state is retained. Raises `ConnectionError` while the broker is away.

        They leave in order, and it waits until the broker has them all.
        """
        await self._broker.current.deliver(
            *(
                Publication(f"{self._prefix}/{device}/out/{kind}", payload, retain=kind == "state")
                for device, kind, payload in messages
            )
        )

    async def ping(self) -> None:
        """Wait until all input that the broker has passed on so far has come through `on_message`."""
        await self._broker.current.ping()

    async def _prepare(self, broker: BrokerClient) -> None:
        """At QoS 0: a clean session is never sent anything twice, so acknowledging would only make a queue form."""
        if self._subscribe:
            await broker.listen([f"{self._prefix}/+/in/+"], qos=0)

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        levels = topic.rsplit("/", 3)
        if not retained and len(levels) == 4:
            self._on_message(levels[1], levels[3], payload)
