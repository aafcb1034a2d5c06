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
from typing import NoReturn, Self

from amqtt.adapters import StreamReaderAdapter
from amqtt.errors import AMQTTError, CodecError, MQTTError, NoDataError
from amqtt.mqtt import packet as kinds
from amqtt.mqtt.connack import CONNECTION_ACCEPTED, NOT_AUTHORIZED, SERVER_UNAVAILABLE, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.pingresp import PingRespPacket
from amqtt.mqtt.suback import SubackPacket

from stillyou.network import BrokerLogin
from stillyou.service.errors import StoreError
from stillyou.service.listener import Listener

from . import conformance
from .conformance import MAX_CONTROL_BYTES, Refused
from .packets import Packet, Splitter
from .sessions import MAX_SUBSCRIPTIONS, MqttSession, MqttSessions, Publication
from .settings import DAEMON_USER, BrokerSettings

log = logging.getLogger(__name__)

LOGIN_SECONDS = 10.0
READ_SIZE = 4096  # what one client may work through before the event loop turns to another
SHARE_OF_FILES = 0.35

# A connection whose password has been replaced is ended within a second, and before it can vouch for anyone.
RECHECK_SECONDS = 1.0
VOUCHING = (b"/answer", b"/pause", b"/claim", b"/teach")
STORE_SECONDS = 0.2  # how long such a message may wait for the store's word

Logins = set[tuple[str, str]]  # names and passwords

_GONE = (OSError, EOFError)
_GARBLED = (AMQTTError, CodecError, MQTTError, NoDataError, struct.error, UnicodeError)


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
    """Listens on 127.0.0.1 while entered. `admitted(logins)` reads from the store which of them are valid."""

    def __init__(self, port: int, prefix: str, admitted: Callable[[Logins], Logins]) -> None:
        self.settings: BrokerSettings = _OwnSettings(port=port, prefix=prefix)
        self._password = (self.settings.login().password or "").encode()
        self._admitted = admitted
        self._sessions = MqttSessions(prefix)
        self._clients: set[asyncio.Task[None]] = set()
        self._listener = Listener(
            "the embedded broker", SHARE_OF_FILES, lambda: asyncio.StreamReaderProtocol(_Reader(), self._accept)
        )

    async def __aenter__(self) -> Self:
        port = self.settings.port
        try:
            self._listener.listen("127.0.0.1", port)
        except OSError as error:
            advice = "choose another with --mqtt-port, or use the broker that is there with --broker"
            raise OSError(f"the embedded broker cannot listen on port {port} ({error.strerror}); {advice}") from None
        self._rechecking = asyncio.create_task(self._keep_rechecking())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._rechecking.cancel()
        await self._listener.close()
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
            try:
                async with asyncio.timeout(LOGIN_SECONDS):
                    hello = await _read_hello(reader)
                    await self._check_login(hello.username or "", hello.password or "")
            except Refused as refusal:
                log.debug("refused a client with MQTT's code %d", refusal.code)
                writer.write(ConnackPacket.build(0, refusal.code).to_bytes())
                writer.close()
                return await writer.wait_closed()
            session = self._welcome(hello, writer)
            try:
                with self._listener.held_by(session.user, writer.transport):
                    async for first, body in self._packets(session, reader, hello.keep_alive):
                        if _vouches(first, body):
                            await self._recheck([session], STORE_SECONDS)
                        if session.writer is not writer or not await self._handle(session, first, body):
                            break
            finally:
                if session.writer is writer:  # else it was expelled, or has a newer connection
                    self._sessions.close(session)

    async def _check_login(self, user: str, password: str) -> None:
        try:
            if user == DAEMON_USER:
                known = secrets.compare_digest(password.encode(), self._password)
            else:
                known = bool(await asyncio.to_thread(self._admitted, {(user, password)}))
        except StoreError:
            raise Refused(SERVER_UNAVAILABLE) from None
        if not known:
            raise Refused(NOT_AUTHORIZED)

    async def _keep_rechecking(self) -> NoReturn:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            if sessions := self._sessions.of_devices():
                await self._recheck(sessions, None)

    async def _recheck(self, sessions: list[MqttSession], seconds: float | None) -> None:
        """A store that fails disconnects nobody: they must go on hearing locks, and answering challenges."""
        logins = {(each.user, each.password) for each in sessions if each.user != DAEMON_USER}
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(seconds):
                outdated = logins - await asyncio.to_thread(self._admitted, logins)
            for session in sessions:
                if session.writer and (session.user, session.password) in outdated:
                    log.info("disconnecting %s, whose password is no longer valid", session.user)
                    self._sessions.close(session)

    def _welcome(self, hello: ConnectPacket, writer: asyncio.StreamWriter) -> MqttSession:
        client_id = hello.client_id or secrets.token_hex()
        session, resumed = self._sessions.open(hello.username, client_id, lasting=not hello.clean_session_flag)
        session.writer, session.password = writer, hello.password or ""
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
        if first >> 4 != kinds.PUBLISH:
            conformance.check_control(first, body)
        match first >> 4:
            case kinds.PUBLISH:
                topic, packet_id, payload = conformance.read_publish(first, body)
                qos = first >> 1 & 3
                if packet_id not in session.unreleased:
                    self._sessions.publish(session.user, Publication(topic, payload, qos, bool(first & 1)))
                if qos == 2:
                    session.unreleased.add(packet_id)
                if qos:
                    session.write(_reply(kinds.PUBACK if qos == 1 else kinds.PUBREC, packet_id))
            case kinds.PUBACK:
                session.unacknowledged.pop(int.from_bytes(body), None)
            case kinds.PUBREL:
                session.unreleased.discard(body)
                session.write(_reply(kinds.PUBCOMP, body))
            case kinds.SUBSCRIBE:
                wishes = await conformance.read_subscribe(first, body)
                codes = [self._sessions.subscribe(session, pattern, qos) for pattern, qos in wishes]
                session.write(SubackPacket.build(int.from_bytes(body[:2]), codes).to_bytes())
                for pattern, _ in wishes[:MAX_SUBSCRIPTIONS]:
                    self._sessions.send_retained(session, pattern)
            case kinds.UNSUBSCRIBE:
                for pattern in await conformance.read_unsubscribe(first, body):
                    session.subscriptions.pop(pattern, None)
                session.write(_reply(kinds.UNSUBACK, body))
            case kinds.PINGREQ:
                session.write(PingRespPacket.build().to_bytes())
            case kinds.DISCONNECT:
                session.will = None
                return False
        return True


async def _read_hello(reader: asyncio.StreamReader) -> ConnectPacket:
    """The CONNECT that must come first."""
    header = await MQTTFixedHeader.from_stream(StreamReaderAdapter(reader))
    if not header or header.packet_type != kinds.CONNECT or header.remaining_length > MAX_CONTROL_BYTES:
        raise ConnectionError
    body = await reader.readexactly(header.remaining_length)
    return await conformance.read_connect(kinds.CONNECT << 4 | header.flags, body)


def _vouches(first: int, body: bytes) -> bool:
    return first >> 4 == kinds.PUBLISH and body.endswith(VOUCHING, 2, 2 + int.from_bytes(body[:2]))


def _reply(kind: int, packet_id: bytes) -> bytes:
    return bytes([kind << 4, 2]) + packet_id[:2]
