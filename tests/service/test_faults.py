"""Faults with real processes: nothing is lost, no lock is forgotten, and nobody is falsely locked."""

import os
import random
import resource
import signal
import socket
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from rigs import ROOT, until
from rigs.daemon import Daemon, cli, enrolled
from rigs.integrations import webhook
from rigs.mosquitto import Mosquitto
from rigs.mqtt import packet, text
from rigs.receiver import Receiver
from rigs.web import Caller, operator
from stillyou.demo.typist import Typist
from stillyou.messages.wire import as_bytes
from stillyou.service import views
from stillyou.service.store.database import FILE


def challenged(daemon, name="laptop"):
    """One hop at a time, so that it is not locked by more evidence."""
    device, intruder = enrolled(daemon, name), Typist(1)
    while "reauth" not in device.types():
        device.send("keys", intruder.message(50))
        daemon.settle()
    return device


def stored(daemon, name="laptop"):
    return views.show_device(daemon.operator.database, name, events=None)


def test_kill_9_at_random_moments(tmp_path):
    chance = random.Random(9)
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, broker=broker.config) as daemon:
        owner, devices = enrolled(daemon, "owner"), [enrolled(daemon, f"desk-{index}") for index in range(6)]
        for sitting in range(1, 7):
            owner.send("keys", Typist(0, sitting).message(200))
            for device in devices:
                if chance.random() < 0.7 and stored(daemon, device.name).state == "locked":
                    daemon.operator.clear(device.name, learn=False)
            for device in devices:
                typist = Typist(1, sitting)
                device.send("keys", *(typist.message(50) for _ in range(8)))
            if sitting == 1:
                until(lambda: any("lock" in device.types() for device in devices))
            else:
                time.sleep(chance.uniform(0, 0.15))  # input is read, scored and saved within this time
            daemon.kill()
            told = {device: device.events[-1] for device in devices}
            daemon.start()
            for device, last in told.items():
                assert stored(daemon, device.name).seq >= last["seq"]
        daemon.settle()
        assert owner.types() == ["enrolled"]
        for device in devices:
            kept = stored(daemon, device.name)
            heard = list({event["id"]: (event["seq"], event["type"]) for event in device.events}.values())
            assert heard == [(marked.event.seq, marked.event.type) for marked in reversed(kept.events)]
            assert (
                device.state["state"]
                == kept.state
                == {"lock": "locked", "reauth": "challenged"}.get(heard[-1][1], "trusted")
            )
            assert any(template.complete for template in kept.templates)
        assert any("lock" in device.types() for device in devices)


@pytest.mark.parametrize("outage", ["daemon killed", "daemon stopped", "broker restarted", "broker silent"])
def test_a_challenge_gets_its_time_again_after_an_outage(tmp_path, outage):
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, broker=broker.config, policy={"answer_within": "5s"}) as daemon,
    ):
        laptop = challenged(daemon)
        begin, end = {
            "daemon killed": (daemon.kill, daemon.start),
            "daemon stopped": [lambda s=s: daemon.process.send_signal(s) for s in (signal.SIGSTOP, signal.SIGCONT)],
            "broker restarted": (broker.stop, broker.start),
            "broker silent": (broker.freeze, broker.thaw),
        }[outage]
        begin()
        time.sleep(6)
        end()
        while laptop.types()[-1] == "reauth":  # an answer is lost until the daemon has subscribed again
            laptop.send("answer", {"method": "system", "challenge": laptop.events[-1]["challenge"]["id"]})
            time.sleep(0.2)
        assert laptop.types() == ["enrolled", "reauth", "cleared"]


@contextmanager
def database_busy(daemon):
    with closing(sqlite3.connect(daemon.state_dir / FILE)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def disk_full(daemon):
    """Each write to a file fails."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, -1))
    yield
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (-1, -1))


@pytest.mark.parametrize("fault", [database_busy, disk_full])
def test_what_cannot_be_saved_is_told_at_once_and_saved_later(tmp_path, fault):
    with Daemon(tmp_path) as daemon:
        laptop = enrolled(daemon)
        daemon.settle()
        with fault(daemon):
            laptop.send("keys", Typist(1).message(500))
            laptop.wait("lock")
            until(lambda: daemon.metric("stillyou_store_failing"))
            assert (laptop.state["state"], stored(daemon).state) == ("locked", "trusted")
        daemon.settle()
        daemon.kill()
        assert [event["type"] for event in laptop.events] == ["enrolled", "reauth", "lock"]
        assert stored(daemon).state == "locked"


def test_a_lock_on_a_full_disk_reaches_all_and_outlasts_a_restart(tmp_path):
    with Receiver() as receiver, Daemon(tmp_path, integrations=[webhook(receiver, tmp_path)]) as daemon:
        laptop, site = enrolled(daemon), operator(daemon)
        daemon.settle()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, -1))
        laptop.send("keys", Typist(1).message(500))
        lock = laptop.wait("lock")
        assert site.ok("GET /v1/devices/laptop/check")["reason"] == "locked"
        until(lambda: len(receiver.accepted) == 3)
        assert [request.event["id"] for request in receiver.accepted] == [event["id"] for event in laptop.events]
        daemon.stop()
        assert stored(daemon).state == "trusted"
        daemon.start()
        assert site.ok("GET /v1/devices/laptop/check")["reason"] == "locked"
        daemon.settle()
        assert (stored(daemon).state, stored(daemon).events[0].event.id) == ("locked", lock["id"])
        assert laptop.types() == ["enrolled", "reauth", "lock"]


def test_a_site_can_vouch_while_the_store_is_busy(tmp_path):
    with Daemon(tmp_path, policy={"answer_within": "6s"}) as daemon:
        laptop, site = enrolled(daemon), operator(daemon)
        intruder = Typist(1)
        while laptop.state["state"] == "trusted":
            site_as_device = Caller(daemon.url, login=("laptop", laptop.password))
            site_as_device.ok("POST /v1/devices/laptop/in/keys", intruder.message(25))
            until(lambda: laptop.state["state"] == stored(daemon).state)
        with database_busy(daemon):
            assert [event["type"] for event in site.ok("POST /v1/devices/laptop/verified")["events"]] == ["cleared"]
            time.sleep(6)
            site_as_device.ok("POST /v1/devices/laptop/in/keys", Typist(0, 1).message(2))
        daemon.settle()
        assert (laptop.types(), stored(daemon).state) == (["enrolled", "reauth", "cleared"], "trusted")
        assert site("POST /v1/devices/nobody/verified").status == 404


def wall_clock(offset):
    """The environment of a process whose wall clock is off by what this file says."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None) or pytest.skip("needs libfaketime")
    faked = {"FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    return faked | {"LD_PRELOAD": str(library)}


def test_commands_keep_the_time_of_a_daemon_that_started_before_the_clock_was_set(tmp_path):
    (offset := tmp_path / "offset").write_text("-1h")
    with Daemon(tmp_path, env=wall_clock(offset)) as daemon:
        laptop = enrolled(daemon)
        daemon.cli("device", "teach", "laptop")
        teaching = daemon.operator.unit_of_work().device("laptop").record.teaching
        assert teaching.closes == pytest.approx(time.time() - 3600 + 60, abs=59)
        daemon.cli("device", "pause", "laptop", "--for", "1s")
        assert laptop.wait("cleared")["reason"] == "pause_ended"


def test_a_stepped_wall_clock_moves_no_deadline(tmp_path):
    (offset := tmp_path / "offset").write_text("+0")
    with Daemon(tmp_path, env=wall_clock(offset), policy={"answer_within": "6s"}) as daemon:
        laptop = challenged(daemon)
        offset.write_text("+400d")
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: "reloaded" in daemon.log.read_text())
        assert daemon.log.read_text().splitlines()[-1][:4] > time.strftime("%Y")
        time.sleep(1)
        assert laptop.types() == ["enrolled", "reauth"]
        offset.write_text("-400d")
        assert laptop.wait("lock", 15)["reason"] == "no_answer"


@pytest.mark.parametrize("external", [False, True], ids=["embedded", "mosquitto"])
def test_a_flood_and_a_stalled_subscriber_delay_no_other_lock(tmp_path, external):
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, **({"broker": broker.config} if external else {})) as daemon:
        laptop, loud, stalled = (enrolled(daemon, name) for name in ("laptop", "loud", "stalled"))
        stalled.client.loop_stop()
        for _ in range(20):
            daemon.operator.pause("stalled", 60)
        typist, stop = Typist(0, 5), threading.Event()
        messages = [as_bytes(typist.message(25)) for _ in range(1000)]

        def flood():
            for message in messages * 60:
                if not stop.is_set():
                    loud.client.publish("stillyou/loud/in/keys", message).wait_for_publish(10)

        (thread := threading.Thread(target=flood)).start()
        until(lambda: daemon.metric("stillyou_messages_total", outcome="throttled"))
        laptop.send("keys", Typist(1).message(500))
        laptop.wait("lock", 5)
        stop.set()
        thread.join()
        assert {error["reason"] for error in until(lambda: loud.errors)} == {"flood"}
        assert "lock" not in loud.types()


def test_an_overload_is_shed_fairly_and_reported(tmp_path):
    """Twelve devices send, all at once, nearly three times what the daemon will hold."""
    with Mosquitto(tmp_path, anonymous=True) as broker, Daemon(tmp_path, broker=broker.config) as daemon:
        laptop, busy = enrolled(daemon), [login.device for login in daemon.operator.add([f"b{i}" for i in range(12)])]
        typist, process = Typist(0), psutil.Process(daemon.process.pid)
        messages = [as_bytes(typist.message(25)) for _ in range(1800)]
        process.suspend()
        with socket.create_connection(("127.0.0.1", broker.port)) as sender, sender.makefile("rb") as replies:
            sender.sendall(packet(0x10, text("MQTT") + b"\4\2\0\0" + text("")))
            sender.sendall(b"".join(packet(0x30, text(f"stillyou/{b}/in/keys") + m) for m in messages for b in busy))
            sender.sendall(packet(0xC0, b""))
            assert replies.read(6).endswith(b"\xd0\0")  # the answer to that ping: the broker has it all
        laptop.send("keys", Typist(1).message(500))
        process.resume()
        laptop.wait("lock")
        daemon.sent += len(busy) * len(messages)
        daemon.settle()
        assert daemon.metric("stillyou_messages_total", outcome="shed") > 0
        assert "shedding" in daemon.log.read_text()
        assert laptop.errors == []
        scored = [
            sum(day["keys"] for day in views.export_user(daemon.operator.database, name)["counts"]) for name in busy
        ]
        assert min(scored) > 0.8 * max(scored)


def test_a_damaged_database_is_named_and_left_alone(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.stop()
    path = daemon.state_dir / FILE
    whole = path.read_bytes()
    for damaged in (b"junk" + whole[4:], whole[: len(whole) // 2], whole[:8192] + os.urandom(40_960) + whole[49_152:]):
        path.write_bytes(damaged)
        refusal = daemon.cli("serve", check=False, timeout=60)
        assert refusal.returncode == 1 and str(path) in refusal.stderr and "Traceback" not in refusal.stderr
        assert path.read_bytes() == damaged


def test_a_damaged_model_is_named(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for file in (ROOT / "models/keys").iterdir():
        (folder / file.name).write_bytes(file.read_bytes()[: -100 if file.name == "encoder.onnx" else None])
    refusal = Daemon(tmp_path, models={"keys": str(folder)}).cli("serve", check=False, timeout=60)
    assert f"the model in {folder} is damaged" in refusal.stderr


def test_backup_and_restore_while_it_runs(tmp_path):
    with Daemon(tmp_path) as daemon:
        laptop, reset, erased = (enrolled(daemon, name) for name in ("laptop", "reset", "erased"))
        daemon.cli("key", "export", tmp_path / "key")
        daemon.cli("backup", backup := tmp_path / "backup")
        assert backup.stat().st_mode & 0o077 == 0
        assert "File exists" in daemon.cli("backup", backup, check=False).stderr
        laptop.send("keys", Typist(1).message(500))
        laptop.wait("lock")
        daemon.operator.reset("reset")
        daemon.operator.erase(["erased"])
        until(lambda: not erased.subscribed)
        daemon.cli("restore", backup)
        assert stored(daemon, "reset").templates == []
        for user in ("reset", "laptop", "erased"):
            daemon.cli("restore", backup, "--user", user)
        assert stored(daemon).state == "locked"
        for device in (reset, erased):
            device.send("keys", Typist(1).message(500))
            device.wait("lock")
        assert "cannot restore from" in cli("restore", daemon.log, "--state-dir", daemon.state_dir, check=False).stderr
