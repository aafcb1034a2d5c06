import asyncio
import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from rigs import ROOT
from rigs.mqtt import PASSWORDS, eventually, linked
from stillyou.client import Client
from stillyou.messages.events import DeviceState, Event, Refusal

ONLINE = ("status", {"online": True, "reason": ""})
STATE = DeviceState(
    state="locked",
    trust=0,
    progress=1,
    last_evidence=None,
    verified_at=None,
    models=(),
    challenge=None,
    enforce=True,
    seq=2,
)


def laptop(broker, password=PASSWORDS["laptop"]):
    return Client("laptop", password, f"mqtt://127.0.0.1:{broker.port}")


def event(seq):
    about = {"device": "laptop", "user": "owner", "reason": "mismatch", "detail": "", "trust": 0, "enforce": True}
    return Event(id=f"id-{seq}", seq=seq, time=datetime(2026, 1, 1, tzinfo=UTC), type="lock", **about)


def offline(reason):
    return "status", {"online": False, "reason": reason}


async def heard(daemon, count):
    await eventually(lambda: len(daemon.heard) >= count)
    return [(kind, json.loads(payload)) for _, kind, payload in daemon.heard]


async def test_what_it_sends(broker, daemon):
    async with laptop(broker) as client:
        await client.ready()
        await client.keys({"code": ["KeyT"], "down": np.array([0]), "up": [88]})
        await client.motion({"accel": {}})
        await client.rhythm(b'{"hops": []}')
        await client.answer("system", "abc")
        await client.pause(60)
    assert await heard(daemon, 7) == [
        ONLINE,
        ("keys", {"code": ["KeyT"], "down": [0], "up": [88]}),
        ("motion", {"accel": {}}),
        ("rhythm", {"hops": []}),
        ("answer", {"method": "system", "challenge": "abc", "sample": None}),
        ("pause", {"seconds": 60}),
        offline("shutdown"),
    ]


async def test_a_goodbye_withdraws_the_will_and_a_crash_does_not(broker, daemon, caplog):
    with pytest.raises(RuntimeError):
        async with laptop(broker) as client:
            await client.ready()
            await client.goodbye("suspend")
            assert not client.connected
            client.connect()
            await client.ready()
            await heard(daemon, 3)
            raise RuntimeError
    assert await heard(daemon, 4) == [ONLINE, offline("suspend"), ONLINE, offline("connection_lost")]
    assert "trying again" not in caplog.text


async def test_each_event_comes_once_and_only_the_newest_state(broker, daemon):
    refusal = Refusal("keys", "malformed", "")
    await daemon.publish(("laptop", "state", msgspec.json.encode(msgspec.structs.replace(STATE, seq=0))))
    async with laptop(broker) as client:
        await eventually(lambda: client.state)
        await daemon.publish(("laptop", "event", b"not JSON"))
        for kind, update in [("event", event(1)), ("error", refusal), ("event", event(1)), ("event", event(2))]:
            await daemon.publish(("laptop", kind, msgspec.json.encode(update)))
        await daemon.publish(("laptop", "state", msgspec.json.encode(STATE)))
        await eventually(lambda: client.state == STATE)
        assert [await anext(client) for _ in range(4)] == [event(1), refusal, event(2), STATE]


async def test_it_comes_back_over_tls_after_a_restart(mosquitto):
    async with Client("laptop", PASSWORDS["laptop"], mosquitto.tls_url, ca_file=mosquitto.ca_file) as client:
        await client.ready()
        mosquitto.stop()
        await eventually(lambda: not client.connected)
        with pytest.raises(ConnectionError):
            await client.keys({})
        mosquitto.start()
        await client.ready(30)
        async with linked(mosquitto.settings) as daemon:
            await daemon.publish(("laptop", "event", msgspec.json.encode(event(1))))
        assert await asyncio.wait_for(anext(client), 30) == event(1)


async def test_a_wrong_password_is_named(embedded, caplog):
    async with laptop(embedded, "wrong") as client:
        await eventually(lambda: "trying again" in caplog.text)
        with pytest.raises(ConnectionError, match="refuses the user 'laptop' or the password"):
            await client.ready(0.01)


def test_plain_text_off_loopback_is_refused():
    with pytest.raises(ValueError, match="unencrypted"):
        Client("laptop", "secret", "mqtt://broker.example")


async def test_the_example_in_the_docs(broker, daemon):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "client.md").read_text(), re.DOTALL)
    env = os.environ | {"DEVICE_PASSWORD": PASSWORDS["laptop"], "BROKER_URL": f"mqtt://127.0.0.1:{broker.port}"}
    running = asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", example], env=env, timeout=60)
    output = asyncio.create_task(running)
    await heard(daemon, 2)
    await daemon.publish(("laptop", "event", msgspec.json.encode(event(1))))
    assert await output == b"lock the screen: mismatch\n"
    assert (await heard(daemon, 3))[2] == offline("shutdown")
