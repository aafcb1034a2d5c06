"""Reading a client's packets as strictly as MQTT 3.1.1 demands. amqtt's codec lets much pass that a broker may not."""

import re
from typing import Any

from amqtt.adapters import BufferReader
from amqtt.mqtt import packet as kinds
from amqtt.mqtt import packet_class
from amqtt.mqtt.connack import IDENTIFIER_REJECTED, UNACCEPTABLE_PROTOCOL_VERSION
from amqtt.mqtt.connect import ConnectPacket, ConnectVariableHeader
from amqtt.mqtt.packet import MQTTFixedHeader

MAX_CONTROL_BYTES = 8192  # of any packet but a PUBLISH
MAX_TOPIC_BYTES = 512

_TOPIC = re.compile(r"[^+#\0]+")
_FILTER = re.compile(r"(?=.)((\+|[^/+#\0]*)/)*(\+|#|[^/+#\0]*)", re.DOTALL)
# What a client may send besides a PUBLISH: its first byte, and its length if that is fixed.
_LENGTHS = {0x40: 2, 0x62: 2, 0x82: None, 0xA2: None, 0xC0: 0, 0xE0: 0}


class Violation(ConnectionError):
    """The connection must be closed without a word."""


class Refused(Exception):
    """The client is told this CONNACK code."""

    def __init__(self, code: int) -> None:
        self.code = code


def _require(condition: object) -> None:
    if not condition:
        raise Violation


async def read_connect(first: int, body: bytes) -> ConnectPacket:
    _require(first == kinds.CONNECT << 4)
    header = await ConnectVariableHeader.from_stream(BufferReader(body), MQTTFixedHeader(kinds.CONNECT))
    _require(header.proto_name == "MQTT" or (header.proto_name, header.proto_level) == ("MQIsdp", 3))
    if header.proto_level != 4:
        raise Refused(UNACCEPTABLE_PROTOCOL_VERSION)
    hello: ConnectPacket = await _decode(first, body)
    names = hello.payload
    _require(names and not header.reserved_flag and (header.username_flag or not header.password_flag))
    if header.will_flag:
        _require(header.will_qos < 3 and _TOPIC.fullmatch(hello.will_topic or ""))
    else:
        _require(not header.will_qos and not header.will_retain_flag)
    _require(header.username_flag == (hello.username is not None))
    _require(header.password_flag == (hello.password is not None))
    _require("\0" not in f"{hello.client_id}{hello.username}")
    if names and names.client_id_is_random:
        if not header.clean_session_flag:
            raise Refused(IDENTIFIER_REJECTED)
        names.client_id = ""
    _require_whole(hello, body)
    return hello


def read_publish(first: int, body: bytes) -> tuple[str, bytes, bytes]:
    """The topic, the packet id (empty at QoS 0) and the payload. Every message comes this way, so it is not amqtt's."""
    qos, again, end = first >> 1 & 3, first & 8, 2 + int.from_bytes(body[:2])
    start = end + 2 if qos else end
    packet_id = body[end:start]
    _require(qos < 3 and (qos or not again) and start <= len(body) and end - 2 <= MAX_TOPIC_BYTES)
    _require(packet_id != b"\0\0" and _TOPIC.fullmatch(topic := body[2:end].decode()))
    return topic, packet_id, body[start:]


def check_control(first: int, body: bytes) -> None:
    """Any packet after the CONNECT that is not a PUBLISH."""
    _require(first in _LENGTHS and _LENGTHS[first] in (None, len(body)) and len(body) <= MAX_CONTROL_BYTES)
    _require(body[:2] != b"\0\0")


async def read_subscribe(first: int, body: bytes) -> list[tuple[str, int]]:
    """Each filter, with the QoS that is asked for."""
    wishes: list[tuple[str, int]] = (packet := await _decode(first, body)).payload.topics
    _require(wishes and all(_FILTER.fullmatch(pattern) and qos < 3 for pattern, qos in wishes))
    _require_whole(packet, body)
    return wishes


async def read_unsubscribe(first: int, body: bytes) -> list[str]:
    patterns: list[str] = (packet := await _decode(first, body)).payload.topics
    _require(patterns and all(map(_FILTER.fullmatch, patterns)))
    _require_whole(packet, body)
    return patterns


async def _decode(first: int, body: bytes) -> Any:
    header = MQTTFixedHeader(first >> 4, first & 15, len(body))
    return await packet_class(header).from_stream(BufferReader(body), header)


def _require_whole(packet: Any, body: bytes) -> None:
    """Written out again, it must be what came. That finds bad UTF-8, a field cut short, and bytes left over."""
    header = packet.variable_header
    _require(header.to_bytes() + packet.payload.to_bytes(packet.fixed_header, header) == body)
