import asyncio
import json
import socket
import struct
import tracemalloc

import aiomqtt
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigs import free_port, until
from rigs.daemon import Daemon, Device
from rigs.mqtt import PASSWORDS, bare, device, eventually, header, linked, packet, received, text
from stillyou.demo.typist import Typist
from stillyou.messages.wire import MAX_PHOTO_BYTES
from stillyou.service.errors import StoreError
from stillyou.service.mqtt import embedded as module
from stillyou.service.mqtt import sessions
from stillyou.service.mqtt.embedded import EmbeddedBroker
from stillyou.service.mqtt.packets import MAX_PACKET

KEYS = text("stillyou/laptop/in/keys")
WILL = ("stillyou/laptop/in/status", "will")


@pytest.fixture
def broker(embedded):
    return embedded


async def test_it_listens_on_loopback_only(broker):
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == broker.port] == ["127.0.0.1"]


async def test_a_port_in_use_is_named(broker):
    with pytest.raises(OSError, match=rf"port {broker.port} \(address already in use\).*--mqtt-port"):
        async with EmbeddedBroker(broker.port, "stillyou", set):
            pass


async def test_the_prefix_may_have_levels():
    port = free_port()
    async with EmbeddedBroker(port, "site/a", set) as broker, linked(broker.settings) as daemon:
        async with device(port) as laptop:
            for prefix in ["stillyou", "site/b", "site/a"]:
                await laptop.publish(f"{prefix}/laptop/in/keys", prefix, 1)
        assert await eventually(lambda: daemon.heard) == [("laptop", "keys", b"site/a")]


async def test_an_mqtt_5_client_is_refused_at_once(broker):
    with pytest.raises(aiomqtt.MqttError, match="Unsupported protocol version"):
        async with device(broker.port, protocol=aiomqtt.ProtocolVersion.V5):
            pass


def connect(name="MQTT", flags=0xC2, client_id="one", fields=("laptop", PASSWORDS["laptop"]), first=0x10, tail=b""):
    return packet(first, text(name) + bytes([4, flags, 0, 0]) + b"".join(map(text, [client_id, *fields])) + tail)


@pytest.mark.parametrize(
    ("hello", "reply"),
    [
        (connect(), b"\x20\2\0\0"),
        (connect(client_id=""), b"\x20\2\0\0"),
        (connect(client_id="", flags=0xC0), b"\x20\2\0\2"),  # a lasting session needs an id
        (connect(name="MQTX"), b""),
        (connect(name="MQIsdp"), b""),
        (connect(flags=0xC3), b""),  # the reserved flag
        (connect(flags=0xCA), b""),  # a will's QoS without a will
        (connect(flags=0xE2), b""),  # likewise its retain flag
        (connect(flags=0xDE, fields=(*WILL, "laptop", PASSWORDS["laptop"])), b""),  # a will at QoS 3
        (connect(flags=0xC6, fields=("stillyou/#", "", "laptop", PASSWORDS["laptop"])), b""),
        (connect(flags=0x42, fields=["secret"]), b""),  # a password without a name
        (connect(fields=["laptop"]), b""),  # a promised field is missing
        (connect(first=0x11), b""),
        (connect(tail=b"\0"), b""),
        (connect(client_id="o\0e"), b""),
        (connect().replace(b"one", b"o\xffe"), b""),
    ],
)
async def test_a_connect_is_held_to_the_standard(broker, hello, reply):
    reader, writer = await asyncio.open_connection("127.0.0.1", broker.port)
    writer.write(hello + packet(0xE0, b""))
    assert await reader.read() == reply
    writer.close()


def subscribe(pattern, first=0x82, packet_id=b"\0\1", qos=b"\1"):
    return packet(first, packet_id + text(f"stillyou/laptop/{pattern}") + qos)


@pytest.mark.parametrize(
    "violation",
    [
        *map(subscribe, ["out/#/x", "out/x#", "out/+x", "out/##", "out/\0"]),
        subscribe("out/#/x", 0xA2, qos=b""),
        subscribe("out/#", first=0x80),
        subscribe("out/#", qos=b"\3"),
        subscribe("out/#", qos=b""),
        subscribe("out/#", packet_id=b"\0\0"),
        subscribe("out/x").replace(b"/x", b"/\xff"),
        packet(0x82, b"\0\1"),
        packet(0x82, b"\0\1\0\0\1"),
        packet(0xA2, b"\0\1"),
        packet(0x30, text("")),
        packet(0x30, text("stillyou/laptop/in/+")),
        packet(0x30, b"\0\1\xff"),
        packet(0x32, KEYS + b"\0\0"),
        packet(0x36, KEYS + b"\0\1"),
        packet(0x38, KEYS),
        packet(0x60, b"\0\1"),
        packet(0xC0, b"\0"),
        packet(0xE1, b""),
        connect(),
    ],
)
async def test_a_violation_of_the_standard_ends_the_connection(broker, daemon, violation):
    async with bare(broker.port, will=WILL) as (reader, writer):
        writer.write(violation + packet(0xC0, b"") + packet(0xE0, b""))
        assert await reader.read() == b""
    assert await eventually(lambda: daemon.heard) == [("laptop", "status", b"will")]


async def test_a_replaced_password_vouches_for_nobody(broker, daemon, monkeypatch):
    monkeypatch.setattr(module, "STORE_SECONDS", 30)
    answer = "stillyou/laptop/in/answer"
    async with (
        bare(broker.port, will=(answer, "system")) as (reader, writer),
        bare(broker.port, will=WILL) as (idle, _),
    ):
        broker.passwords["laptop"] = "new"
        writer.write(packet(0x30, text(answer) + b"system"))
        assert (await reader.read(), await idle.read()) == (b"", b"")
    assert await eventually(lambda: daemon.heard) == [("laptop", "status", b"will")]


def test_after_device_renew_the_old_connection_clears_no_lock(tmp_path):
    with Daemon(tmp_path) as daemon:
        laptop = daemon.device("laptop", kind="agent")
        laptop.send("keys", Typist(0).message(1000), Typist(1).message(500))
        answer = json.dumps({"method": "system", "challenge": laptop.wait("lock")["challenge"]["id"]})
        daemon.settle()
        [login] = daemon.operator.renew(["laptop"])
        laptop.client.publish("stillyou/laptop/in/answer", answer)
        until(lambda: not laptop.subscribed)
        daemon.devices.append(renewed := Device(daemon, "laptop", login.password))
        assert (renewed.state["state"], daemon.metric("stillyou_messages_total", kind="answer")) == ("locked", 0)
        renewed.send("answer", answer.encode())
        renewed.wait("cleared")


async def test_a_failing_store_disconnects_nobody_and_blames_no_password():
    def admitted(logins):
        if failing:
            raise StoreError("busy")
        return logins

    port, failing = free_port(), False
    async with EmbeddedBroker(port, "stillyou", admitted) as broker, linked(broker.settings) as daemon:
        async with device(port) as laptop:
            failing = True
            await laptop.publish("stillyou/laptop/in/answer", b"pin", 1)
        assert await eventually(lambda: daemon.heard) == [("laptop", "answer", b"pin")]
        with pytest.raises(aiomqtt.MqttError, match="unavailable"):
            await device(port).__aenter__()


async def test_an_oversized_packet_is_not_buffered_and_reaches_the_daemon_as_too_large(broker, daemon):
    megabyte, size = bytes(1 << 20), 64
    async with bare(broker.port) as (_, writer):
        tracemalloc.start()
        writer.write(header(0x30, len(KEYS) + size * len(megabyte)) + KEYS + megabyte)
        [(_, _, stand_in)] = await eventually(lambda: daemon.heard)
        for _ in range(size - 1):
            writer.write(megabyte)
            await writer.drain()
        writer.write(packet(0x30, KEYS + b"next"))
        await eventually(lambda: len(daemon.heard) == 2)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert MAX_PHOTO_BYTES < len(stand_in) <= MAX_PACKET
    assert daemon.heard[1] == ("laptop", "keys", b"next")
    assert peak < size * len(megabyte) * 0.6


@pytest.mark.parametrize("start", [header(0x10, 1 << 20), b"GET / HTTP/1.1\r\n", b"\x10\xff\xff\xff\xff\xff", b""])
async def test_a_stranger_is_not_waited_for(broker, monkeypatch, start):
    monkeypatch.setattr(module, "LOGIN_SECONDS", 600 if start else 0.05)
    reader, writer = await asyncio.open_connection("127.0.0.1", broker.port)
    writer.write(start)
    assert await asyncio.wait_for(reader.read(), 30) == b""
    writer.close()


async def test_one_device_cannot_take_over_the_session_of_another(broker, daemon):
    async with device(broker.port, identifier="one", clean_session=False) as laptop:
        await laptop.subscribe("stillyou/laptop/out/#", 1)
        async with device(broker.port, "phone", identifier="one", clean_session=False) as phone:
            await phone.subscribe("stillyou/phone/out/#", 1)
            await daemon.publish(("laptop", "event", b"for the laptop"))
            await daemon.publish(("phone", "event", b"for the phone"))
            assert (await received(laptop))[1] == b"for the laptop"
            assert (await received(phone))[1] == b"for the phone"


async def test_a_reconnection_has_the_old_will_published_first(broker, daemon):
    async with bare(broker.port, client_id="one", will=WILL), bare(broker.port, client_id="one") as (_, writer):
        writer.write(packet(0x30, KEYS + b"back"))
        await eventually(lambda: len(daemon.heard) == 2)
    assert [payload for *_, payload in daemon.heard] == [b"will", b"back"]


async def test_a_client_that_misses_its_keepalive_has_its_will_published(broker, daemon):
    async with bare(broker.port, keepalive=1, will=WILL):
        assert await eventually(lambda: daemon.heard) == [("laptop", "status", b"will")]


async def test_messages_just_before_a_reset_arrive(broker, daemon):
    async with bare(broker.port, will=WILL) as (_, writer):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.write(packet(0x30, KEYS + bytes(200)) * 100)
        await asyncio.sleep(0)
    await eventually(lambda: ("laptop", "status", b"will") in daemon.heard)
    assert len(daemon.heard) == 101


async def test_expelling_leaves_nothing(broker, daemon):
    await daemon.publish(("laptop", "state", b"old"))
    async with device(broker.port, identifier="one", clean_session=False) as laptop:
        await laptop.subscribe("stillyou/laptop/out/event", 1)
    await daemon.publish(("laptop", "event", b"old"))
    async with bare(broker.port, will=WILL) as (reader, _):
        await broker.expel("laptop")
        assert await reader.read() == b""
    async with device(broker.port, identifier="one", clean_session=False) as laptop:
        await laptop.subscribe("stillyou/laptop/out/#", 1)
        await daemon.publish(("laptop", "event", b"first"))
        assert (await received(laptop))[1] == b"first"
    assert daemon.heard == []


async def test_stopping_publishes_no_will():
    port = free_port()
    broker = await EmbeddedBroker(port, "stillyou", set).__aenter__()
    async with bare(port, will=WILL), linked(broker.settings) as daemon:
        await broker.__aexit__()
        await eventually(lambda: daemon.changes == [True, False])
    assert daemon.heard == []


async def test_a_stalled_subscriber_is_cut_off_and_delays_nobody(broker, daemon):
    async with bare(broker.port, will=WILL) as (reader, writer):
        writer.write(packet(0x82, b"\0\1" + text("stillyou/laptop/out/#") + b"\1"))
        await reader.readexactly(5)
        for _ in range(400):
            await daemon.publish(("laptop", "event", bytes(100_000)))
        assert daemon.heard == [("laptop", "status", b"will")]


async def test_an_absent_subscriber_keeps_only_the_newest_events(broker, daemon, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_UNACKNOWLEDGED", 2)
    async with device(broker.port, identifier="one", clean_session=False) as laptop:
        await laptop.subscribe("stillyou/laptop/out/event", 1)
    for payload in (b"1", b"2", b"3"):
        await daemon.publish(("laptop", "event", payload))
    async with device(broker.port, identifier="one", clean_session=False) as laptop:
        assert [(await received(laptop))[1] for _ in range(2)] == [b"2", b"3"]


async def test_a_device_has_a_bounded_number_of_sessions(broker, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    async with bare(broker.port) as (oldest, _), bare(broker.port), bare(broker.port):
        assert await oldest.read() == b""


async def test_a_flood_does_not_hold_up_another_device(broker, daemon):
    flood = 20_000
    async with bare(broker.port) as (_, laptop), bare(broker.port, "phone") as (_, phone):
        laptop.write(packet(0x30, KEYS + b"{}") * flood)
        await eventually(lambda: daemon.heard)
        before = len(daemon.heard)
        phone.write(packet(0x30, text("stillyou/phone/in/keys") + b"{}"))
        await eventually(lambda: len(daemon.heard) > flood)
    assert daemon.heard.index(("phone", "keys", b"{}")) < before + 2000 < flood


@given(st.lists(st.tuples(st.integers(0, 255), st.binary(max_size=12) | st.just(KEYS)), max_size=4), st.booleans())
def test_garbage_ends_only_its_own_connection(packets, logged_in):
    async def main():
        errors, port = [], free_port()
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        async with EmbeddedBroker(port, "stillyou", set), bare(port) as (reader, writer):
            if not logged_in:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"".join(packet(first if logged_in else 0x10, body) for first, body in packets))
            writer.write_eof()
            await reader.read()
            writer.close()
            async with bare(port):
                assert errors == []

    asyncio.run(main())
