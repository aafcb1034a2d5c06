"""A client for one's own devices: send what the device senses, and hear what the daemon decides."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from msgspec import Struct, structs

from .connection import Connection
from .messages.control import Answer, Method, Pause, Status
from .messages.events import DeviceState, Event, Refusal
from .messages.wire import BadMessage, Payload, as_bytes, decode
from .network import BrokerLogin, address, tls_context

log = logging.getLogger(__name__)

Update = Event | DeviceState | Refusal

_SHAPES: dict[str, type[Update]] = {"event": Event, "state": DeviceState, "error": Refusal}
_REMEMBERED = 1024
_GOODBYE_SECONDS = 2.0


def _encode(message: Struct) -> bytes:
    return as_bytes(structs.asdict(message))


class Client:
    """One device's connection, kept up while entered. Iterate over it for events, states and refusals.

    Entering does not wait for the broker; `ready()` does. Sending raises `ConnectionError` while the broker is away,
    and nothing is kept for later. Leaving says goodbye, unless by an exception: the daemon then hears the last will.
    """

    def __init__(
        self,
        device: str,
        password: str,
        url: str = "mqtt://127.0.0.1:1883",
        *,
        prefix: str = "stillyou",
        ca_file: str | Path | None = None,
        allow_plaintext: bool = False,
    ) -> None:
        host, port, tls = address(url, allow_plaintext=allow_plaintext)
        if ca_file and not tls:
            raise ValueError("ca_file needs a URL that starts with mqtts://")
        login = BrokerLogin(host, port, tls_context(ca_file) if tls else None, device, password)
        self._root = f"{prefix}/{device}"
        will = f"{self._root}/in/status", _encode(Status(online=False, reason="connection_lost"))
        self._connection = Connection(login, f"{self._root}/out/#", self._receive, self._greet, will=will)
        self._running: asyncio.Task[None] | None = None
        self._up, self._news = asyncio.Event(), asyncio.Event()
        self._unread: deque[Update] = deque(maxlen=_REMEMBERED)
        self._seen: deque[str] = deque(maxlen=_REMEMBERED)
        self.state: DeviceState | None = None  # the latest heard

    async def __aenter__(self) -> Self:
        self.connect()
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        await (self._stop() if error else self.goodbye("shutdown"))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        """Each event comes once. A state or refusal that is still unread gives way to a newer one."""
        while not self._unread:
            self._news.clear()
            await self._news.wait()
        return self._unread.popleft()

    @property
    def connected(self) -> bool:
        return self._up.is_set()

    def connect(self) -> None:
        """Start connecting, as entering does. This is the way back after `goodbye()`."""
        self._running = self._running or asyncio.create_task(self._connection.run())

    async def ready(self, seconds: float | None = 10) -> None:
        """Wait until connected, or raise a `ConnectionError` that says why not."""
        try:
            async with asyncio.timeout(seconds):
                await self._up.wait()
        except TimeoutError:
            raise ConnectionError(self._connection.trouble or "not connected to the broker") from None

    async def goodbye(self, reason: str) -> None:
        """Say why the device is going (`suspend`, `logout` or `shutdown` raise no alarm), and disconnect."""
        try:
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self.status(online=False, reason=reason)
                    await self._connection.disconnect()
        finally:
            await self._stop()

    async def send(self, kind: str, payload: Payload) -> None:
        """Publish on `in/<kind>`, and wait until the broker has it."""
        await self._connection.publish(f"{self._root}/in/{kind}", as_bytes(payload))

    async def keys(self, payload: Payload) -> None:
        await self.send("keys", payload)

    async def motion(self, payload: Payload) -> None:
        await self.send("motion", payload)

    async def rhythm(self, payload: Payload) -> None:
        await self.send("rhythm", payload)

    async def answer(self, method: Method, challenge: str | None = None, sample: dict[str, Any] | None = None) -> None:
        await self.send("answer", _encode(Answer(method, challenge, sample)))

    async def pause(self, seconds: float) -> None:
        """Ask for a pause, which only a just-verified owner gets. Zero ends it."""
        await self.send("pause", _encode(Pause(seconds)))

    async def status(self, *, online: bool, reason: str = "") -> None:
        await self.send("status", _encode(Status(online, reason)))

    async def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running.cancel()
            await asyncio.wait([running])

    def _greet(self, connected: bool) -> None:
        if connected:
            self._connection.send(f"{self._root}/in/status", _encode(Status(online=True)))
            self._up.set()
        else:
            self._up.clear()

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        shape = _SHAPES.get(topic.removeprefix(f"{self._root}/out/"))
        if not shape or not payload:
            return
        try:
            update = decode(payload, shape)
        except BadMessage as error:
            log.warning("ignoring a message on %s: %s", topic, error)
            return
        if not isinstance(update, Event):
            self._unread = deque((old for old in self._unread if not isinstance(old, shape)), _REMEMBERED)
        elif update.id in self._seen:
            return
        else:
            self._seen.append(update.id)
        if isinstance(update, DeviceState):
            self.state = update
        self._unread.append(update)
        self._news.set()
