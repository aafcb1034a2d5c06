"""A lasting connection to an MQTT broker, shared by the daemon and by devices."""

import asyncio
import logging
import random
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from amqtt.mqtt.connect import ConnectPacket, ConnectPayload, ConnectVariableHeader
from amqtt.mqtt.disconnect import DisconnectPacket
from amqtt.mqtt.packet import CONNACK, PINGRESP, PUBACK, PUBLISH, SUBACK
from amqtt.mqtt.pingreq import PingReqPacket
from amqtt.mqtt.publish import PublishPacket
from amqtt.mqtt.subscribe import SubscribePacket

from .messages.packets import Packet, Splitter, read_publish
from .network import BrokerLogin

log = logging.getLogger(__name__)

# Reading must outpace scoring: a backlog in the daemon is served fairly, and one in the broker is not.
READ_SIZE = 512 * 1024
KEEPALIVE_SECONDS = 30  # how long the broker should bear with our own silence
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 3.0

_REFUSALS = {1: "it does not speak MQTT 3.1.1", 2: "it rejects the client id", 3: "it is unavailable"}


class Connection:
    """Keeps a clean MQTT 3.1.1 session, so that the broker stores nothing for it.

    `on_message(topic, payload, retained)` is called straight from the socket; a slow handler slows the reading.
    `will` is a topic and a payload for the broker to publish if the connection ends without `disconnect()`.
    A broker that lets two pings in a row go unanswered is gone.
    """

    def __init__(
        self,
        login: BrokerLogin,
        subscription: str | None,
        on_message: Callable[[str, bytes, bool], None],
        on_connected: Callable[[bool], None],
        *,
        will: tuple[str, bytes] | None = None,
        retain_will: bool = False,
        ping_seconds: float = 10.0,
    ) -> None:
        self._login, self._subscription, self._will, self._ping_seconds = login, subscription, will, ping_seconds
        self._on_message, self._on_connected, self._retain_will = on_message, on_connected, retain_will
        # Unguessable, so that nobody can displace us; kept, so that a reconnection displaces our own dead connection.
        self._client_id = "stillyou" + secrets.token_urlsafe(32).replace("-", "").replace("_", "")[:15]
        self._writer: asyncio.StreamWriter
        self._unacknowledged: dict[int, asyncio.Future[None]] = {}
        self._farewell: asyncio.Event | None = None
        self._packet_id = 0
        self._silent_pings = 0
        self.trouble: str | None = None  # why there is no connection
        self._retry_seconds = FIRST_RETRY_SECONDS
        self.connected = False

    async def run(self) -> NoReturn:
        """Stay connected until cancelled."""
        while True:
            try:
                await self.run_once()
            except OSError as error:
                if str(error) != self.trouble and not self._farewell:
                    log.warning("%s; trying again", error)
                self.trouble = str(error)
            await asyncio.sleep(self._retry_seconds * random.uniform(0.5, 1))
            self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)

    async def run_once(self) -> NoReturn:
        """Connect, and serve that one connection. Its end is a `ConnectionError` that names the cause."""
        host, port, self._farewell = self._login.host, self._login.port, None
        try:
            async with asyncio.timeout(3 * self._ping_seconds):
                reader, self._writer = await asyncio.open_connection(host, port, ssl=self._login.tls, limit=READ_SIZE)
            await self._serve(reader)
        except OSError as error:
            cause = str(error) or ("it does not answer" if isinstance(error, TimeoutError) else "it hung up")
            raise ConnectionError(f"no connection to the broker at {host}:{port}: {cause}") from None

    async def publish(self, topic: str, payload: bytes, *, retain: bool = False, qos: int = 1) -> None:
        """Send at once, and at QoS 1 wait for the broker's acknowledgement. Nothing is kept for a later connection."""
        if packet_id := self.send(topic, payload, retain=retain, qos=qos):
            await self.acknowledgement(packet_id)

    def acknowledgement(self, packet_id: int) -> asyncio.Future[None]:
        """Of a packet that has just been sent."""
        self._unacknowledged[packet_id] = asyncio.get_running_loop().create_future()
        return self._unacknowledged[packet_id]

    def send(self, topic: str, payload: bytes, *, retain: bool = False, qos: int = 1) -> int | None:
        """Publish without waiting, and return the packet's id."""
        if not self.connected or self._writer.is_closing():
            raise ConnectionError("not connected to the broker")
        packet_id = self._packet_id % 65535 + 1 if qos else None
        if packet_id in self._unacknowledged:
            raise ConnectionError("the broker has too many messages to acknowledge")
        self._writer.write(PublishPacket.build(topic, payload, packet_id, False, qos, retain).to_bytes())
        self._packet_id = packet_id or self._packet_id
        return packet_id

    async def ping(self) -> None:
        """Wait until the broker shows that it is alive."""
        if not self.connected or self._writer.is_closing():
            raise ConnectionError("not connected to the broker")
        self._writer.write(PingReqPacket().to_bytes())
        await self.acknowledgement(0)  # no packet has this id

    def subscribe(self, patterns: list[str]) -> None:
        """For this connection only."""
        self._packet_id = self._packet_id % 65535 + 1
        self._writer.write(SubscribePacket.build([(pattern, 1) for pattern in patterns], self._packet_id).to_bytes())

    async def disconnect(self) -> None:
        """Withdraw the will, and wait for the broker to hang up. Cancel `run()` next, or it connects again."""
        if self.connected and not self._writer.is_closing():
            self._farewell = asyncio.Event()
            self._writer.write(DisconnectPacket().to_bytes())
            await self._farewell.wait()

    async def _serve(self, reader: asyncio.StreamReader) -> NoReturn:
        splitter, pinging = Splitter(), asyncio.create_task(self._keep_alive(reader))
        try:
            self._writer.write(self._hello())
            with suppress(ConnectionResetError):
                while data := await reader.read(READ_SIZE):
                    self._silent_pings = 0
                    self._receive(splitter.feed(data))
                    if len(data) == READ_SIZE:  # more is waiting, and reading it would not yield
                        await asyncio.sleep(0)
            hint = "" if self.connected or self._login.tls else "; does this port need mqtts://?"
            raise ConnectionError("it hung up" + hint)
        finally:
            pinging.cancel()
            self._writer.transport.abort()
            for waiting in self._unacknowledged.values():
                if not waiting.done():
                    waiting.set_exception(ConnectionError("the connection to the broker was lost"))
            self._unacknowledged.clear()
            if self._farewell:
                self._farewell.set()
            if self.connected:
                self.connected = False
                self._on_connected(False)

    def _hello(self) -> bytes:
        login, (will_topic, will) = self._login, self._will or (None, None)
        header = ConnectVariableHeader(keep_alive=KEEPALIVE_SECONDS)
        header.clean_session_flag = True
        header.username_flag, header.password_flag = login.username is not None, login.password is not None
        if self._will:
            header.will_flag, header.will_qos, header.will_retain_flag = True, 1, self._retain_will
        payload = ConnectPayload(self._client_id, will_topic, will, login.username, login.password)
        return bytes(ConnectPacket(None, header, payload).to_bytes())

    def _receive(self, packets: list[Packet]) -> None:
        replies = []
        for first, body in packets:
            kind = first >> 4
            if kind == PUBLISH:
                topic, packet_id, payload = read_publish(first, body)
                if packet_id:
                    replies.append(b"\x40\x02" + packet_id)  # PUBACK
                self._on_message(topic, payload, bool(first & 1))
            elif kind in (PUBACK, PINGRESP):
                waiting = self._unacknowledged.pop(int.from_bytes(body), None)
                if waiting and not waiting.done():
                    waiting.set_result(None)
            elif kind == CONNACK and (code := int.from_bytes(body[1:2])):
                wrong_login = f"it refuses the user {self._login.username!r} or the password"
                raise ConnectionError(_REFUSALS.get(code, wrong_login))
            elif kind == CONNACK and self._subscription:
                self.subscribe([self._subscription])
            elif kind == SUBACK and body.endswith(b"\x80"):
                raise ConnectionError(f"it refuses the subscription to {self._subscription}; check its ACL")
            elif kind in (CONNACK, SUBACK) and not self.connected:
                log.info("connected to the broker at %s:%d", self._login.host, self._login.port)
                self.connected, self.trouble = True, None
                self._on_connected(True)
        if replies and not self._writer.is_closing():
            self._writer.write(b"".join(replies))

    async def _keep_alive(self, reader: asyncio.StreamReader) -> None:
        """Counts pings and not seconds, so that a stall of our own is not taken for the broker's."""
        self._silent_pings = 0
        await asyncio.sleep(self._ping_seconds)
        while self._silent_pings < 2 and not self._writer.is_closing():
            if self.connected:  # and has lasted: a broker that drops us at once is still backed away from
                self._retry_seconds = FIRST_RETRY_SECONDS
            self._silent_pings += 1
            self._writer.write(PingReqPacket().to_bytes())
            await asyncio.sleep(self._ping_seconds)
        reader.set_exception(TimeoutError())
