"""Integrations in the real daemon."""

import json
import signal
import time
from contextlib import contextmanager

import jwt
import paho.mqtt.client as paho
import pytest

from rigs import free_port, until
from rigs.daemon import Daemon, cli
from rigs.integrations import webhook
from rigs.mosquitto import Mosquitto
from rigs.receiver import Receiver
from stillyou.actions.caep import VERIFICATION
from stillyou.demo.typist import Typist
from stillyou.service import clock

STATE, STATUS = "stillyou-den/{}/state", "stillyou-den/status"
DISCOVERY = "homeassistant/device/stillyou-den/{}/config"


def test_a_stalled_webhook_delays_no_lock_and_a_kill_loses_none_of_its_events(receiver, tmp_path):
    with Receiver() as stalled:
        stalled.stall()
        hooks = [webhook(stalled, tmp_path, name="stalled", timeout="1h"), webhook(receiver, tmp_path)]
        locker = {"type": "command", "run": ["touch", str(tmp_path / "locked")]}
        with Daemon(tmp_path, integrations=[*hooks, locker]) as daemon:
            laptop = daemon.device("laptop")
            laptop.send("keys", Typist(0).message(1000))
            until(lambda: stalled.tried)
            laptop.send("keys", Typist(1).message(500))
            laptop.wait("lock")
            ids = [event["id"] for event in laptop.events]
            assert [request.event["id"] for request in receiver.wait(3)] == ids
            until(lambda: daemon.metric("stillyou_deliveries_total", integration="command", outcome="delivered"))
            assert (tmp_path / "locked").exists() and len(stalled.tried) == 1
            assert daemon.cli("integration", "list").stdout.splitlines()[1].split()[-1] == "3"
            daemon.kill()
            daemon.start()
            until(lambda: len(stalled.tried) == 2)
            daemon.stop()
            daemon.start()
            stalled.resume()
            until(lambda: not daemon.metric("stillyou_undelivered"))
            assert [request.event["id"] for request in stalled.tried] == 2 * ids[:1] + ids
            assert "Traceback" not in daemon.log.read_text()


def test_a_waiting_lock_is_withheld_once_monitor_mode_is_on(receiver, tmp_path):
    receiver.answer = lambda _: (500, b"")
    with Daemon(tmp_path, integrations=[webhook(receiver, tmp_path)]) as daemon:
        daemon.operator.add(["laptop", "desktop"])
        for name in ("laptop", "desktop"):
            daemon.operator.change_device(name, lambda device: device.emit("lock", clock.now(), "testing", ""))
        until(lambda: len({request.event["device"] for request in receiver.tried}) == 2)
        daemon.operator.set_monitor("laptop", True)
        until(lambda: daemon.metric("stillyou_undelivered") == 1)
        daemon.config["policy"] = {"monitor": True}
        daemon.write_config()
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: not daemon.metric("stillyou_undelivered"))


def test_sighup_adds_an_integration_whose_published_key_verifies_a_test_event(receiver, key_file, tmp_path):
    with Daemon(tmp_path) as daemon:
        issuer = f"{daemon.url}/tenant/"
        caep = {"type": "caep", "url": receiver.url, "issuer": issuer, "audience": "idp", "stream_id": "f67e39a0"}
        for entry, outcome in {"missing": "not reloaded: the integration caep", key_file: "was reloaded"}.items():
            assert json.loads(daemon.get("/.well-known/jwks.json")[1]) == {"keys": []}
            daemon.config["integrations"] = [caep | {"key_file": entry}]
            daemon.write_config()
            daemon.process.send_signal(signal.SIGHUP)
            until(lambda outcome=outcome: outcome in daemon.log.read_text())
        assert daemon.cli("integration", "test", "--type", "lock").stdout == "caep: delivered\n"
        [request] = receiver.accepted
        assert daemon.get("/.well-known/ssf-configuration")[0] == 404
        metadata = json.loads(daemon.get("/.well-known/ssf-configuration/tenant")[1])
        key = jwt.PyJWKClient(metadata["jwks_uri"]).get_signing_key_from_jwt(request.body)
        token = jwt.decode(request.body, key, ["RS256"], audience="idp", issuer=metadata["issuer"])
        assert (token["events"], token["sub_id"]) == ({VERIFICATION: {}}, {"format": "opaque", "id": "f67e39a0"})


def test_a_config_that_is_emptied_or_garbled_loses_no_waiting_lock(receiver, tmp_path):
    receiver.answer = lambda _: (500, b"")
    with Daemon(tmp_path, integrations=[webhook(receiver, tmp_path)]) as daemon:
        daemon.operator.add(["laptop"])
        daemon.operator.change_device("laptop", lambda device: device.emit("lock", clock.now(), "testing", ""))
        until(lambda: receiver.tried)
        for content, cause in {"": "holds no settings", "policy: " + "[" * 3000: "nested too deeply"}.items():
            daemon.config_file.write_text(content)
            daemon.process.send_signal(signal.SIGHUP)
            until(lambda cause=cause: cause in daemon.log.read_text())
        receiver.answer = lambda _: (200, b"")
        assert receiver.wait(1)[0].event["type"] == "lock"
        assert "was reloaded" not in (log := daemon.log.read_text()) and len(log.splitlines()) < 20


def test_the_test_command_reports_each_receiver(post, receiver, tmp_path):
    with Mosquitto(tmp_path, anonymous=True) as broker:
        away = webhook(receiver, tmp_path, name="away", url=f"http://127.0.0.1:{free_port()}")
        post.load(webhook(receiver, tmp_path, events=["lock"]), away, {"type": "home_assistant", "url": broker.url})
        done = cli("integration", "test", "--config", tmp_path / "config.yaml", check=False)
        assert retained(broker) == {}
    assert (done.returncode, done.stderr) == (1, "")
    assert [line.split(": ")[1] for line in done.stdout.splitlines()] == ["delivered", "failed", "delivered"]
    assert [(request.event["reason"], request.event["enforce"]) for request in receiver.accepted] == [("test", False)]


@contextmanager
def listening(broker):
    """Yields all that the broker has sent, once that includes what it retains."""
    heard, marker = [], f"marker/{time.monotonic()}"
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.append(message)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#")
    client.publish(marker)
    client.loop_start()
    try:
        until(lambda: any(message.topic == marker for message in heard))
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


def retained(broker):
    with listening(broker) as heard:
        return {message.topic: message.payload for message in heard if message.retain}


@pytest.fixture
def home(tmp_path):
    with Mosquitto(tmp_path, anonymous=True) as broker:
        settings = {"type": "home_assistant", "url": broker.tls_url, "ca_file": str(broker.ca_file), "site": "den"}
        with Daemon(tmp_path, integrations=[settings]) as daemon:
            yield daemon, broker


def test_home_assistant_discovers_states_and_hears_only_enforced_events(home):
    def lock(device):
        for trigger in ("enrol", "suspect", "condemn"):
            device.move(trigger, clock.now(), "testing", "")

    daemon, broker = home
    daemon.operator.add(["laptop"])
    daemon.operator.add(["trial"], monitor=True)
    with listening(broker) as heard:
        for name in ("trial", "laptop"):
            daemon.operator.change_device(name, lock)
        until(lambda: sum(message.topic.endswith("/event") for message in heard) == 3)
    kept = retained(broker)
    assert kept.keys() == {STATUS} | {
        topic.format(name) for topic in (STATE, DISCOVERY) for name in ("laptop", "trial")
    }
    described = json.loads(kept[DISCOVERY.format("laptop")])
    state, event = described["components"]["state"], described["components"]["event"]
    assert kept[described["availability_topic"]] == b"online"
    assert json.loads(kept[state["state_topic"]])["state"] == "locked"
    assert json.loads(kept[STATE.format("trial")]) == {"state": "monitoring", "trust": None}
    assert {"locked", "monitoring"} <= set(state["options"])
    events = [json.loads(message.payload) for message in heard if message.topic == event["state_topic"]]
    assert [each["event_type"] for each in events] == ["enrolled", "reauth", "lock"]
    assert not any(b'challenge"' in message.payload for message in heard)


def test_an_erased_device_leaves_nothing_with_home_assistant(home):
    def shown(*names):
        return lambda: retained(broker).keys() == {STATUS} | {t.format(n) for t in (STATE, DISCOVERY) for n in names}

    daemon, broker = home
    daemon.operator.add(["laptop", "desktop", "tablet"])
    until(shown("laptop", "desktop", "tablet"))
    daemon.operator.erase(["laptop"])
    until(shown("desktop", "tablet"), 20)
    daemon.kill()
    until(lambda: retained(broker)[STATUS] == b"offline")
    daemon.operator.erase(["desktop"])
    daemon.start()
    until(shown("tablet"))
    broker.stop()
    broker.start()
    until(shown("tablet"))
    with listening(broker) as heard:
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: any(message.payload == b"offline" for message in heard))
    until(lambda: retained(broker)[STATUS] == b"online")
    daemon.stop()
    assert retained(broker)[STATUS] == b"offline"
