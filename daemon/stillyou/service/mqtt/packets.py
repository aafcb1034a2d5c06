"""Cutting a byte stream into MQTT packets. amqtt reads field by field through coroutines, which costs too much."""

from stillyou.messages.wire import MAX_PHOTO_BYTES

MAX_PACKET = MAX_PHOTO_BYTES + 1024  # with room for the topic

Packet = tuple[int, bytes]  # the first byte (type and flags), and what follows the length


class Splitter:
    """Cuts one connection's bytes into packets.

    A packet over the limit is never buffered. Its start comes out padded with zeros to the limit, so that it is still
    acknowledged, and then refused and counted like any other oversized message; the rest is dropped as it arrives.
    """

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._missing = 0
        self._skip = 0

    def feed(self, data: bytes) -> list[Packet]:
        if self._skip:
            data, self._skip = data[self._skip :], max(0, self._skip - len(data))
        self._parts.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return []
        data = b"".join(self._parts)
        packets, at, size, self._missing = [], 0, len(data), 0
        while (header := _header(data, at)) is not None:
            start, length = header
            end = start + length
            if length > MAX_PACKET and size - start >= 1024:
                packets.append((data[at], data[start : start + 1024].ljust(MAX_PACKET, b"\0")))
                self._skip = max(0, end - size)
            elif end <= size:
                packets.append((data[at], data[start:end]))
            else:
                self._missing = end - size if length <= MAX_PACKET else 0
                break
            at = end
        self._parts = [data[at:]] if at < size else []
        return packets


def _header(data: bytes, at: int) -> tuple[int, int] | None:
    """Where the body of the packet at `at` starts, and its length; None if the header is not all there."""
    length = 0
    for shift in (0, 7, 14, 21):
        at += 1
        if at >= len(data):
            return None
        length |= (data[at] & 127) << shift
        if data[at] < 128:
            return at + 1, length
    raise ConnectionError("the other side does not speak MQTT")
