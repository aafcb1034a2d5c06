"""Calls and signals on D-Bus."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from dbus_fast import AuthError, BusType, InvalidAddressError, Message, MessageType
from dbus_fast.aio import MessageBus

from stillyou.agent.errors import Fault
from stillyou.agent.settings import runtime_folder

REPLY_SECONDS = 10.0
PROPERTIES = "org.freedesktop.DBus.Properties"


class Service:
    """One program on the system's bus or the user's. It connects on first use, and again after a loss."""

    def __init__(self, name: str, *, system: bool, on_signal: Callable[[Message], None] | None = None) -> None:
        self.name, self._system, self._on_signal = name, system, on_signal
        self.path = "/" + name.replace(".", "/")
        self._bus: MessageBus | None = None
        self._connecting = asyncio.Lock()

    async def send(self, member: str, signature: str = "", *body: Any, path: str = "", interface: str = "") -> Message:
        call = Message(self.name, path or self.path, interface or self.name, member, signature=signature, body=[*body])
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                reply = await (await self._connected()).call(call)
        except (OSError, EOFError, AuthError, InvalidAddressError) as error:
            raise Fault(f"cannot reach {self.name} on D-Bus: {str(error) or 'it does not answer'}") from None
        if reply.message_type == MessageType.ERROR:
            raise Fault(f"{self.name} refuses {member}: {reply.body[0] if reply.body else reply.error_name}")
        return reply

    async def get(self, interface: str, name: str) -> Any:
        return (await self.send("Get", "ss", interface, name, interface=PROPERTIES)).body[0].value

    async def get_all(self, interface: str, path: str) -> dict[str, Any]:
        reply = await self.send("GetAll", "s", interface, path=path, interface=PROPERTIES)
        return {name: variant.value for name, variant in reply.body[0].items()}

    def close(self) -> None:
        if self._bus:
            with suppress(OSError):
                self._bus.disconnect()

    async def _connected(self) -> MessageBus:
        async with self._connecting:
            if not (self._bus and self._bus.connected):
                address = None if self._system else _user_bus()
                self._bus = await MessageBus(address, BusType.SYSTEM, negotiate_unix_fd=True).connect()
                if self._on_signal:
                    self._bus.add_message_handler(self._receive)
                    broker, rule = "org.freedesktop.DBus", f"type='signal',sender='{self.name}'"
                    await self._bus.call(
                        Message(broker, "/org/freedesktop/DBus", broker, "AddMatch", signature="s", body=[rule])
                    )
            return self._bus

    def _receive(self, message: Message) -> None:
        if self._on_signal and message.message_type == MessageType.SIGNAL:
            self._on_signal(message)


def _user_bus() -> str:
    return os.environ.get("DBUS_SESSION_BUS_ADDRESS") or f"unix:path={quote(str(runtime_folder().with_name('bus')))}"
