"""Both ends of a broker: the daemon's link, and devices that use another MQTT library (paho) or a bare socket."""

import asyncio
from contextlib import asynccontextmanager

import aiomqtt

from stillyou.service.mqtt.topics import DeviceTopics

PASSWORDS = {"laptop": "laptop's secret", "phone": "phone's secret"}


async def eventually(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return result


@asynccontextmanager
async def linked(settings, *, wait=True, **options):
    """A running link that keeps what it has `heard`, and its `changes` of connection."""
    heard, changes = [], []
    link = DeviceTopics(settings, lambda *message: heard.append(message), changes.append, **options)
    link.heard, link.changes = heard, changes
    running = asyncio.create_task(link.run())
    try:
        if wait:
            await eventually(lambda: changes)
        yield link
    finally:
        assert running.cancel(), running.exception()
        await asyncio.wait([running])


def device(port, name="laptop", **options):
    client = aiomqtt.Client("127.0.0.1", port, **{"username": name, "password": PASSWORDS.get(name)} | options)
    client.pending_calls_threshold = 10_000
    return client


async def received(client):
    async with asyncio.timeout(30):
        message = await anext(client.messages)
    return message.topic.value, message.payload


def text(value):
    return len(value).to_bytes(2) + value.encode()


def header(first, length):
    digits = bytearray([first])
    while length > 127:
        digits.append(length & 127 | 128)
        length >>= 7
    return bytes([*digits, length])


def packet(first, body):
    return header(first, len(body)) + body


@asynccontextmanager
async def bare(port, name="laptop", *, client_id="", keepalive=0, will=()):
    """A logged-in socket, for what a well-behaved library would not do."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    fields = b"".join(map(text, [client_id, *will, name, PASSWORDS[name]]))
    writer.write(packet(0x10, text("MQTT") + bytes([4, 0xC6 if will else 0xC2]) + keepalive.to_bytes(2) + fields))
    try:
        assert await reader.readexactly(4) == b"\x20\x02\0\0"
        yield reader, writer
    finally:
        writer.transport.abort()
