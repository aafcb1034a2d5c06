"""The embedded broker's memory: who is subscribed to what, what they have yet to acknowledge, and what is retained."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from amqtt.mqtt.publish import PublishPacket

from .settings import DAEMON_USER

log = logging.getLogger(__name__)

MAX_SESSIONS = 16  # of one device
MAX_SUBSCRIPTIONS = 32  # of one session
MAX_UNACKNOWLEDGED = 1000
MAX_UNSENT_BYTES = 1024 * 1024


class Publication(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    retain: bool = False


def matches(pattern: str, topic: str) -> bool:
    wanted, levels = pattern.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted.pop()
        del levels[len(wanted) :]
    return len(wanted) == len(levels) and all(want in ("+", level) for want, level in zip(wanted, levels, strict=True))


@dataclass(eq=False)
class MqttSession:
    """One client of one user. A `lasting` session outlives its connection and keeps QoS 1 messages for its return."""

    user: str
    client_id: str
    lasting: bool
    writer: asyncio.StreamWriter | None = None
    password: str = field(default="", repr=False)  # what its connection logged in with
    will: Publication | None = None
    subscriptions: dict[str, int] = field(default_factory=dict)
    unacknowledged: dict[int, Publication] = field(default_factory=dict)
    unreleased: set[bytes] = field(default_factory=set)  # the ids of its QoS 2 messages, to pass each on once
    packet_id: int = 0

    def offer(self, message: Publication) -> None:
        granted = [qos for pattern, qos in self.subscriptions.items() if matches(pattern, message.topic)]
        if granted:
            self.send(message._replace(qos=min(message.qos, max(granted))))

    def send(self, message: Publication) -> None:
        self.packet_id = self.packet_id % 65535 + 1
        if message.qos and self.lasting:
            self.unacknowledged[self.packet_id] = message
            if len(self.unacknowledged) > MAX_UNACKNOWLEDGED:
                del self.unacknowledged[next(iter(self.unacknowledged))]
        self.transmit(self.packet_id, message)

    def transmit(self, packet_id: int, message: Publication, *, again: bool = False) -> None:
        if self.writer:
            topic, payload, qos, retain = message
            self.write(PublishPacket.build(topic, payload, packet_id if qos else None, again, qos, retain).to_bytes())

    def write(self, packet: bytes) -> None:
        """A device that has stopped reading is cut off. The daemon is not: devices wait for it instead."""
        if not self.writer or self.writer.is_closing():
            return
        if self.user != DAEMON_USER and self.writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            log.warning("disconnecting %s, which has stopped reading", self.user)
            self.writer.transport.abort()
        else:
            self.writer.write(packet)


class MqttSessions:
    """Sessions are kept by user, and a message is offered only to the daemon and to the device that its topic names."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix + "/"
        self._sessions: defaultdict[str, dict[str, MqttSession]] = defaultdict(dict)
        self._retained: defaultdict[str, dict[str, Publication]] = defaultdict(dict)

    def of(self, user: str) -> list[MqttSession]:
        return list(self._sessions.get(user, {}).values())

    def of_devices(self) -> list[MqttSession]:
        """Those that are connected."""
        return [each for user in self._sessions if user != DAEMON_USER for each in self.of(user) if each.writer]

    def open(self, user: str, client_id: str, *, lasting: bool) -> tuple[MqttSession, bool]:
        """The session for a new connection, and whether it was there before."""
        sessions = self._sessions[user]
        if old := sessions.get(client_id):
            self.close(old)
            if old.lasting and lasting:
                return old, True
        elif len(sessions) >= MAX_SESSIONS:
            oldest = min(sessions.values(), key=lambda session: session.writer is not None)
            oldest.lasting = False
            self.close(oldest)
        sessions[client_id] = MqttSession(user, client_id, lasting and user != DAEMON_USER)
        return sessions[client_id], False

    def close(self, session: MqttSession) -> None:
        """End a session's connection, and publish its will unless that was withdrawn."""
        if session.writer:
            session.writer.transport.abort()
        will, session.will, session.writer = session.will, None, None
        if not session.lasting:
            self._sessions[session.user].pop(session.client_id, None)
        if will and will.topic.endswith("/in/status"):  # anything else would outlive its password
            self.publish(session.user, will)

    def forget(self, device: str) -> None:
        for session in self.of(device):
            session.will = None
            self.close(session)
        self._sessions.pop(device, None)
        self._retained.pop(device, None)

    def forget_all(self) -> None:
        for user in list(self._sessions):
            self.forget(user)

    def publish(self, user: str, message: Publication) -> None:
        """Pass a message on if its sender may write there. MQTT 3.1.1 has no way to say no."""
        device, side = self._place(message.topic)
        if (device, side) == (user, "in"):
            readers = self.of(DAEMON_USER)
        elif (user, side) == (DAEMON_USER, "out"):
            readers = self.of(device) + self.of(DAEMON_USER)
            if message.retain and message.payload:
                self._retained[device][message.topic] = message
            elif message.retain:
                self._retained.get(device, {}).pop(message.topic, None)
        else:
            return
        for session in readers:
            session.offer(message._replace(retain=False))

    def subscribe(self, session: MqttSession, pattern: str, qos: int) -> int:
        """The QoS granted, or MQTT's code for a refusal."""
        allowed = session.user == DAEMON_USER or self._place(pattern) == (session.user, "out")
        if not allowed or len(session.subscriptions.keys() - {pattern}) >= MAX_SUBSCRIPTIONS:
            return 0x80
        session.subscriptions[pattern] = min(qos, 1)
        return session.subscriptions[pattern]

    def send_retained(self, session: MqttSession, pattern: str) -> None:
        for device in self._retained if session.user == DAEMON_USER else [session.user]:
            for message in self._retained.get(device, {}).values():
                if pattern in session.subscriptions and matches(pattern, message.topic):
                    session.send(message._replace(qos=min(message.qos, session.subscriptions[pattern])))

    def _place(self, topic: str) -> tuple[str, str]:
        """The device and the side (`in` or `out`) that a topic names."""
        levels = topic[len(self._prefix) :].split("/", 2)
        return (levels[0], levels[1]) if topic.startswith(self._prefix) and len(levels) > 1 else ("", "")
