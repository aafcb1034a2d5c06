"""What holds on the embedded broker and on Mosquitto with the shipped config alike."""

import asyncio
import logging

import aiomqtt
import pytest

from rigs.mqtt import bare, device, eventually, linked, packet, received, text
from stillyou.messages.wire import MAX_PHOTO_BYTES


@pytest.mark.parametrize("qos", [0, 1, 2])
async def test_a_burst_arrives_whole_and_in_order(broker, daemon, qos):
    payloads = [b"%600d" % number for number in range(700)]
    async with device(broker.port) as laptop:
        await asyncio.gather(*(laptop.publish("stillyou/laptop/in/keys", each, qos, timeout=60) for each in payloads))
        await eventually(lambda: len(daemon.heard) >= len(payloads))
    assert daemon.heard == [("laptop", "keys", payload) for payload in payloads]


async def test_concurrent_publications_keep_their_order(broker, daemon):
    payloads = [b"%d" % number for number in range(700)]
    async with device(broker.port) as laptop:
        await laptop.subscribe("stillyou/laptop/out/#", qos=1)
        await asyncio.gather(*(daemon.publish(("laptop", "event", payload)) for payload in payloads))
        assert [(await received(laptop))[1] for _ in payloads] == payloads


async def test_the_largest_photo_gets_through(broker, daemon):
    photo = bytes(range(256)) * (MAX_PHOTO_BYTES // 256)
    async with device(broker.port) as laptop:
        await laptop.publish("stillyou/laptop/in/answer", photo, 1)
    assert await eventually(lambda: daemon.heard) == [("laptop", "answer", photo)]


@pytest.mark.parametrize(
    "login", [{"password": "wrong"}, {"username": None}, {"username": "stillyou.daemon"}, {"username": "phone"}]
)
async def test_a_wrong_login_is_refused(broker, login):
    with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
        async with device(broker.port, **login):
            pass


async def test_a_device_writes_only_its_own_input(broker, daemon):
    async with device(broker.port) as laptop, device(broker.port, "phone") as phone:
        await phone.subscribe("stillyou/phone/out/#", 1)
        for topic in ["laptop/in/keys", "laptop/out/state", "phone/out/event", "phones/in/keys", "phone/in/motion"]:
            await phone.publish(f"stillyou/{topic}", b"from the phone", 1, retain=True)
        await laptop.subscribe("stillyou/laptop/out/#", 1)
        for name, client in [("laptop", laptop), ("phone", phone)]:
            await daemon.publish((name, "event", b"first"))
            assert await received(client) == (f"stillyou/{name}/out/event", b"first")
    assert daemon.heard == [("phone", "motion", b"from the phone")]


async def test_a_device_reads_only_its_own_output(broker, daemon):
    await daemon.publish(("laptop", "state", b"retained"))
    async with device(broker.port) as laptop:
        await laptop.subscribe("stillyou/laptop/out/#")
        async with device(broker.port, "phone") as phone:
            for pattern in ["#", "+/+/+/+", "stillyou/+/out/#", "stillyou/laptop/#", "stillyou/phone/in/#", "$SYS/#"]:
                await phone.subscribe(pattern)
            await phone.subscribe("stillyou/phone/out/event")
            await laptop.publish("stillyou/laptop/in/keys", b"typing", 1)
            await phone.publish("stillyou/phone/in/keys", b"typing", 1)
            await daemon.publish(("laptop", "event", b"live"))
            await daemon.publish(("phone", "event", b"first"))
            assert await received(phone) == ("stillyou/phone/out/event", b"first")
        assert await received(laptop) == ("stillyou/laptop/out/state", b"retained")


async def test_a_will_obeys_the_acl(broker, daemon):
    async with device(broker.port) as laptop:
        await laptop.subscribe("stillyou/laptop/out/#")
        for topic in ["laptop/out/event", "laptop/in/status", "phone/in/status"]:
            async with bare(broker.port, "phone", will=(f"stillyou/{topic}", "will")):
                pass
        await eventually(lambda: daemon.heard)
        await daemon.publish(("laptop", "event", b"first"))
        assert await received(laptop) == ("stillyou/laptop/out/event", b"first")
    assert daemon.heard == [("phone", "status", b"will")]


async def test_a_wrong_password_does_not_silence_the_client_with_that_id(broker, daemon):
    async with device(broker.port, identifier="one") as laptop:
        await laptop.subscribe("stillyou/laptop/out/#")
        with pytest.raises(aiomqtt.MqttError):
            async with device(broker.port, identifier="one", password="wrong"):
                pass
        await daemon.publish(("laptop", "event", b"lock"))
        assert (await received(laptop))[1] == b"lock"


async def test_messages_just_before_a_disconnect_arrive(broker, daemon):
    async with bare(broker.port, will=("stillyou/laptop/in/status", "will")) as (reader, writer):
        writer.write(packet(0x30, text("stillyou/laptop/in/keys") + bytes(300)) * 200 + packet(0xE0, b""))
        await reader.read()
    async with device(broker.port) as laptop:
        await laptop.publish("stillyou/laptop/in/status", b"last", 1)
    await eventually(lambda: ("laptop", "status", b"last") in daemon.heard)
    assert [kind for _, kind, _ in daemon.heard] == ["keys"] * 200 + ["status"]


async def test_input_from_before_the_daemon_connected_is_not_heard(broker):
    async with linked(broker.settings):
        pass
    async with device(broker.port) as laptop:
        await laptop.publish("stillyou/laptop/in/keys", b"old", 1, retain=True)
        async with linked(broker.settings) as daemon:
            await laptop.publish("stillyou/laptop/in/keys", b"new", 1)
            assert await eventually(lambda: daemon.heard) == [("laptop", "keys", b"new")]


async def test_a_lasting_session_gets_the_events_that_it_missed(broker, daemon):
    async with device(broker.port, identifier="one", clean_session=False) as laptop:
        await laptop.subscribe("stillyou/laptop/out/event", 1)
    await daemon.publish(("laptop", "event", b"missed"))
    async with device(broker.port, identifier="one", clean_session=False) as laptop:
        assert (await received(laptop))[1] == b"missed"


async def test_an_empty_message_deletes_the_retained_one(broker, daemon):
    await daemon.publish(("laptop", "state", b"old"))
    await daemon.publish(("laptop", "state", b""))
    async with device(broker.port) as laptop:
        await laptop.subscribe("stillyou/laptop/out/#")
        await daemon.publish(("laptop", "event", b"first"))
        assert (await received(laptop))[1] == b"first"


async def test_no_log_holds_a_payload_or_a_password(broker, caplog):
    caplog.set_level(logging.DEBUG)
    async with linked(broker.settings) as daemon, bare(broker.port) as (_, writer):
        for first, topic in [(0x30, "stillyou/phone/in/keys"), (0x30, "stillyou/laptop/in/keys"), (0x38, "#")]:
            writer.write(packet(first, text(topic) + b"typed secret"))
        await eventually(lambda: daemon.heard)
    logs = caplog.text + repr(broker.settings) + repr(broker.settings.login())
    assert "connected to the broker" in logs
    assert "secret" not in logs
    assert broker.settings.login().password not in logs
