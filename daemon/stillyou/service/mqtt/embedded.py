"""A broker for the devices on this machine.

It stands on amqtt's packet codec and not on its `Broker`, whose sessions, retained messages and wills bypass its own
access checks, and which bounds no queue and enforces no keepalive.
"""

import asyncio
import logging
import secrets
import struct
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from amqtt.adapters import BufferReader, StreamReaderAdapter
from amqtt.errors import AMQTTError, CodecError, MQTTError, NoDataError
from amqtt.mqtt import packet as kinds
from amqtt.mqtt import packet_class
from amqtt.mqtt.connack import CONNECTION_ACCEPTED, NOT_AUTHORIZED, UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket, ConnectVariableHeader
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.pingresp import PingRespPacket
from amqtt.mqtt.suback import SubackPacket

from stillyou.messages.packets import Packet, Splitter, read_publish
from stillyou.network import BrokerLogin

from .sessions import MAX_SUBSCRIPTIONS, MqttSession, MqttSessions, Publication
from .settings import DAEMON_USER, BrokerSettings

log = logging.getLogger(__name__)

LOGIN_SECONDS = 10.0
READ_SIZE = 4096  # what one client may work through before the event loop turns to another
MAX_CONTROL_BYTES = 8192  # of any packet but a PUBLISH

_GONE = (OSError, EOFError)
_GARBLED = (AMQTTError, CodecError, MQTTError, NoDataError, struct.error)


class _OwnSettings(BrokerSettings, frozen=True, dict=True):
    """Carries the daemon's password outside its fields, where no config can set it and no `repr` shows it."""

    def login(self) -> BrokerLogin:
        password = vars(self).setdefault("password", secrets.token_urlsafe())
        return replace(super().login(), username=DAEMON_USER, password=password)


class _Reader(asyncio.StreamReader):
    """Still gives up what arrived before a reset: a device's last words."""

    def set_exception(self, exc: Exception) -> None:
        self.feed_eof()


class EmbeddedBroker:
    """Listens on 127.0.0.1 while entered. `admits(name, password)` says whether a device may connect."""

    def __init__(self, port: int, prefix: str, admits: Callable[[str, str], bool]) -> None:
        self.settings: BrokerSettings = _OwnSettings(port=port, prefix=prefix)
        self._password = (self.settings.login().password or "").encode()
        self._admits = admits
        self._sessions = MqttSessions(prefix)
        self._clients: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        port = self.settings.port
        try:
            self._server = await asyncio.get_running_loop().create_server(
                lambda: asyncio.StreamReaderProtocol(_Reader(), self._accept), "127.0.0.1", port, backlog=1024
            )
        except OSError as error:
            cause = (error.strerror or "").rpartition(": ")[2]
            advice = "choose another with --mqtt-port, or use the broker that is there with --broker"
            raise OSError(f"the embedded broker cannot listen on port {port} ({cause}); {advice}") from None
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self._sessions.forget_all()  # no wills: it is not the devices that are leaving
        for client in self._clients:
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    async def expel(self, device: str) -> None:
        """Disconnect a device, and drop its sessions, its will and its retained messages."""
        self._sessions.forget(device)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)
        client.add_done_callback(lambda _: writer.transport.abort())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(*_GONE, *_GARBLED):
            async with asyncio.timeout(LOGIN_SECONDS):
                hello = await _read_hello(reader)
            if hello is None or not self._knows(hello.username or "", hello.password or ""):
                log.debug("refused a client: %s", "wrong name or password" if hello else "it is not MQTT 3.1.1")
                code = NOT_AUTHORIZED if hello else UNACCEPTABLE_PROTOCOL_VERSION
                writer.write(ConnackPacket.build(0, code).to_bytes())
                writer.close()
                return await writer.wait_closed()
            session = self._welcome(hello, writer)
            try:
                async for first, body in self._packets(session, reader, hello.keep_alive):
                    if session.writer is not writer or not await self._handle(session, first, body):
                        break
            finally:
                if session.writer is writer:  # else it was expelled, or has a newer connection
                    self._sessions.close(session)

    def _knows(self, user: str, password: str) -> bool:
        if user == DAEMON_USER:
            return secrets.compare_digest(password.encode(), self._password)
        return self._admits(user, password)

    def _welcome(self, hello: ConnectPacket, writer: asyncio.StreamWriter) -> MqttSession:
        session, resumed = self._sessions.open(hello.username, hello.client_id, lasting=not hello.clean_session_flag)
        session.writer = writer
        if hello.will_flag:
            session.will = Publication(hello.will_topic or "", bytes(hello.will_message or b""), hello.will_qos)
        session.write(ConnackPacket.build(int(resumed), CONNECTION_ACCEPTED).to_bytes())
        for packet_id, message in session.unacknowledged.items():
            session.transmit(packet_id, message, again=True)
        return session

    async def _packets(
        self, session: MqttSession, reader: asyncio.StreamReader, keepalive: int
    ) -> AsyncIterator[Packet]:
        """A client's packets, a fair share at a time, and no faster than the daemon takes them."""
        splitter = Splitter()
        while True:
            async with asyncio.timeout(1.5 * keepalive or None):
                data = await reader.read(READ_SIZE)
            if not data:
                return
            for packet in splitter.feed(data):
                yield packet
            for daemon in self._sessions.of(DAEMON_USER):
                if daemon.writer and daemon is not session:
                    with suppress(*_GONE):
                        await daemon.writer.drain()
            await asyncio.sleep(0)

    async def _handle(self, session: MqttSession, first: int, body: bytes) -> bool:
        """Act on one packet, and say whether the connection goes on."""
        match first >> 4:
            case kinds.PUBLISH:
                topic, packet_id, payload = read_publish(first, body)
                qos = first >> 1 & 3
                if qos == 3 or "#" in topic or "+" in topic or len(topic) > 512:
                    return False
                if packet_id not in session.unreleased:
                    self._sessions.publish(session.user, Publication(topic, payload, qos, bool(first & 1)))
                if qos == 2:
                    session.unreleased.add(packet_id)
                if qos:
                    session.write(_reply(kinds.PUBACK if qos == 1 else kinds.PUBREC, packet_id))
            case _ if len(body) > MAX_CONTROL_BYTES:
                return False
            case kinds.PUBACK:
                session.unacknowledged.pop(int.from_bytes(body), None)
            case kinds.PUBREL:
                session.unreleased.discard(body)
                session.write(_reply(kinds.PUBCOMP, body))
            case kinds.SUBSCRIBE:
                wishes = (await _decode(first, body)).payload.topics
                codes = [self._sessions.subscribe(session, pattern, qos) for pattern, qos in wishes]
                session.write(SubackPacket.build(int.from_bytes(body[:2]), codes).to_bytes())
                for pattern, _ in wishes[:MAX_SUBSCRIPTIONS]:
                    self._sessions.send_retained(session, pattern)
            case kinds.UNSUBSCRIBE:
                for pattern in (await _decode(first, body)).payload.topics:
                    session.subscriptions.pop(pattern, None)
                session.write(_reply(kinds.UNSUBACK, body))
            case kinds.PINGREQ:
                session.write(PingRespPacket.build().to_bytes())
            case kinds.DISCONNECT:
                session.will = None
                return False
            case _:
                return False
        return True


async def _read_hello(reader: asyncio.StreamReader) -> Any:
    """The CONNECT that must come first, or None if it is of another version of MQTT."""
    header = await MQTTFixedHeader.from_stream(StreamReaderAdapter(reader))
    if not header or header.packet_type != kinds.CONNECT or header.remaining_length > MAX_CONTROL_BYTES:
        raise ConnectionError
    body = await reader.readexactly(header.remaining_length)
    version = await ConnectVariableHeader.from_stream(BufferReader(body), header)
    return await _decode(kinds.CONNECT << 4, body) if version.proto_level == 4 else None


async def _decode(first: int, body: bytes) -> Any:
    header = MQTTFixedHeader(first >> 4, first & 15, len(body))
    return await packet_class(header).from_stream(BufferReader(body), header)


def _reply(kind: int, packet_id: bytes) -> bytes:
    return bytes([kind << 4, 2]) + packet_id[:2]
