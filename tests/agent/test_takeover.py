"""The whole product: a real recording typed into a keyboard, the guard, Mosquitto and the daemon."""

import base64
import json
import re
import time
from statistics import median

import paho.mqtt.client as paho
import pytest

from rigs import shared, until
from rigs.daemon import Daemon
from rigs.mosquitto import Mosquitto

NAMES = {32: "Space", 8: "Backspace", 188: "Comma", 190: "Period"} | {code: f"Key{code:c}" for code in range(65, 91)}


def overhear(broker):
    heard, subscribed = [], []
    spy = paho.Client(paho.CallbackAPIVersion.VERSION2)
    spy.username_pw_set("stillyou.daemon", broker.password_file.read_text().strip())
    spy.on_message = lambda *call: heard.append((call[2].topic, json.loads(call[2].payload)))
    spy.on_subscribe = lambda *_: subscribed.append(True)
    spy.connect("127.0.0.1", broker.port)
    spy.subscribe("#")
    spy.loop_start()
    until(lambda: subscribed)
    return spy, heard


def test_a_second_person_is_locked_out_and_no_key_leaves_the_desktop(desktop, tmp_path):
    table = pytest.importorskip("pandas").read_parquet(shared("data/keys/villani.parquet"))
    owner, other = table[table.subject == 1], table[(table.subject == 2) & table.code.isin(NAMES)]
    rows = [(NAMES[row.code], row.down, row.up) for row in other[:400].itertuples()]
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, broker=broker.config, policy={"answer_within": "2s"}) as daemon,
    ):
        laptop = daemon.device("laptop", kind="guard")
        laptop.send("keys", *(day[["code", "down", "up"]].to_dict("list") for _, day in list(owner.groupby("day"))[:3]))
        laptop.wait("enrolled")
        daemon.settle()
        spy, heard = overhear(broker)
        desktop.configure(daemon, "laptop", laptop.password)
        desktop.start_guard()
        desktop.await_capture()

        for start in range(0, len(rows), 25):
            if laptop.state["state"] == "trusted":
                desktop.keyboard.type(rows[start : start + 25])
                time.sleep(0.3)
        lock = laptop.wait("lock", 120)
        until(lambda: desktop.locked)

        desktop.unlock()
        cleared = laptop.wait("cleared")
        assert (cleared["method"], cleared["seq"]) == ("system", lock["seq"] + 1)
        desktop.await_capture()
        assert (laptop.types(), laptop.errors) == (["enrolled", "reauth", "lock", "cleared"], [])
        assert not desktop.locked and not desktop.calls("org.freedesktop.login1", desktop.session, "Unlock")
        spy.disconnect()

    assert {topic.removeprefix("stillyou/laptop/") for topic, _ in heard} == {
        *("in/status", "in/rhythm", "in/answer", "in/check-in"),
        *("out/state", "out/event", "out/confirmation"),
    }
    hops = [hop for topic, message in heard if topic.endswith("rhythm") for hop in message["hops"]]
    assert all(hop.keys() <= {"embeddings", "keys", "weight", "flags", "summary"} for hop in hops)
    embeddings = b"".join(base64.b64decode(each) for hop in hops for each in hop.pop("embeddings").values())
    for _, message in heard:  # base64, in which any letters may turn up
        embeddings += base64.b64decode(message.pop("copy", "")) if "state" in message else b""
    everything = json.dumps(heard).encode() + embeddings + desktop.log.read_bytes() + daemon.log.read_bytes()
    assert embeddings and not re.search(rb'Key[A-Z]|Space|"code"|"down"|"up"', everything)
    captured = median(hop["summary"]["hold_ms"] for hop in hops if "summary" in hop)
    assert captured == pytest.approx(median(up - down for _, down, up in rows[:100]), rel=0.5)
