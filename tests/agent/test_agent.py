"""The real agent against the real daemon. Alarms are raised over a second connection of the same device."""

import json
import re
import shutil
import signal
import time

import pytest

from rigs import program, until
from rigs.daemon import STILLYOU, Daemon
from rigs.desktop import LOGIND, MANAGER, NOTIFICATIONS, Desktop
from rigs.mosquitto import Mosquitto
from stillyou.demo.typist import Typist
from stillyou.service import views
from stillyou.verifiers.model import SHIPPED, Model

INJECTED = {"embeddings": {}, "keys": 200, "weight": 0, "flags": ["machine"]}  # an alarm under any model
QUICK = {"agent.TICK": 0.2, "screen.LOCK_SECONDS": 0.3}
A_FEW_TICKS = 1


def enrol(daemon, desktop, request, settings=None, **options):
    laptop = daemon.device(re.sub(r"\W", "-", request.node.name.lower())[-60:], **{"kind": "agent"} | options)
    laptop.send("keys", Typist(0).message(1500))
    laptop.wait("enrolled")
    desktop.configure(daemon, laptop.name, laptop.password, **settings or {})
    return laptop


@pytest.fixture
def laptop(daemon, desktop, request):
    return enrol(daemon, desktop, request)


def alarm(laptop, event):
    count = 1 if event == "reauth" else 20
    laptop.send("rhythm", {"hops": [INJECTED | {"keys": 200 + len(laptop.events)}] * count})
    return laptop.wait(event)


def start_i3lock(desktop):
    """Every agent of this user sees it, so the tests that start one share this file."""
    shutil.copy(program("sleep"), desktop.folder / "bin/i3lock")
    return desktop.spawn("i3lock", "60")


def test_a_missed_lock_is_caught_up_and_old_events_do_nothing(tmp_path, desktop, request):
    with Mosquitto(tmp_path, anonymous=True) as broker, Daemon(tmp_path, broker=broker.config) as daemon:
        laptop = enrol(daemon, desktop, request)
        lock = alarm(laptop, "lock")
        desktop.start_agent(QUICK)
        desktop.unlock()
        laptop.wait("cleared")
        for event in (lock, lock | {"id": "unseen", "seq": 99}):
            laptop.client.publish(f"stillyou/{laptop.name}/out/event", json.dumps(event), qos=1).wait_for_publish()
        time.sleep(A_FEW_TICKS)
        assert (desktop.locks, desktop.locked) == (1, False)


def test_an_outage_is_told_and_an_unlock_in_it_is_reported_later_and_teaches_nothing(tmp_path, desktop, request):
    with Daemon(tmp_path) as daemon:
        laptop = enrol(daemon, desktop, request)
        desktop.start_agent(QUICK | {"agent.AWAY_SECONDS": 1})
        alarm(laptop, "lock")
        until(lambda: desktop.locked)
        daemon.kill()
        desktop.unlock()
        desktop.await_capture()
        until(lambda: desktop.notifications[-1:] == ["stillyou cannot reach its daemon"])
        refused = desktop.cli("agent", "pause", check=False)
        assert (refused.stdout, "no connection" in refused.stderr) == ("", True)
        desktop.agent.kill()
        daemon.start()
        until(lambda: laptop.subscribed)
        desktop.start_agent()
        assert laptop.wait("cleared")["method"] == "system"
        assert (desktop.locks, desktop.locked) == (1, False)
        assert daemon.operator.unit_of_work().device(laptop.name).record.proved_at is None


def test_monitor_mode_neither_locks_nor_notifies(daemon, desktop, request):
    laptop = enrol(daemon, desktop, request, monitor=True)
    desktop.start_agent(QUICK)
    assert not alarm(laptop, "reauth")["enforce"]
    until(lambda: desktop.status()["state"]["state"] == "challenged")
    assert not alarm(laptop, "lock")["enforce"]
    time.sleep(A_FEW_TICKS)
    assert (desktop.locks, desktop.notifications) == (0, [])


def test_the_notification_leads_to_the_login_or_to_the_challenge_page(daemon, desktop, laptop):
    desktop.script("xdg-open", 'echo "$1" > opening && mv opening opened')
    desktop.start_agent()
    alarm(laptop, "reauth")
    until(lambda: desktop.notifications)
    assert not desktop.locks
    desktop.click_notification()
    desktop.unlock()
    assert laptop.wait("cleared")["method"] == "system"
    until(lambda: desktop.notifications[-1].startswith("Was that you, at "))
    desktop.click_notification()  # on its text, which says no
    until(lambda: desktop.calls(NOTIFICATIONS, "", "CloseNotification") and not laptop.state["rejected_at"])

    daemon.operator.set_method(laptop.name, "pin", b"never checked here")
    assert "pin" in alarm(laptop, "reauth")["challenge"]["methods"]
    until(lambda: len(desktop.notifications) == 3)
    desktop.click_notification()
    until((desktop.folder / "opened").exists)
    assert re.fullmatch(rf"{daemon.url}/challenge#\S{{20,}}\n", (desktop.folder / "opened").read_text())
    assert desktop.locks == 1


def test_the_lock_command_stands_in_and_a_failure_is_reported_once(daemon, request):
    with Desktop(locker=False) as desktop:
        desktop.script("locker", "echo >> runs; until [ -e password ]; do sleep 0.1; done")
        laptop = enrol(daemon, desktop, request, {"lock_command": ["locker"]})
        desktop.start_agent(QUICK)
        alarm(laptop, "lock")
        until(lambda: "the screen is locked" in desktop.log.read_text())
        desktop.await_capture(False)
        (desktop.folder / "password").touch()
        assert laptop.wait("cleared")["method"] == "system"

        alarm(laptop, "lock")  # now the command ends at once, with success, which must not pass for an unlock
        assert laptop.wait("silent")["reason"] == "lock_failed"
        until(lambda: desktop.notifications[-1:] == ["The screen did not lock"])
        assert (desktop.locks, (desktop.folder / "runs").read_text()) == (1, "\n\n")  # logind is asked no more
        assert laptop.state["state"] == "locked"


def test_a_locker_that_gives_way_is_reported_and_one_that_was_beaten_to_it_waits(daemon, request):
    with Desktop(locker=False) as desktop:
        desktop.script("locker", "echo >> runs; [ ! -e taken ] || exit 1; sleep 2.1; [ -e password ]")
        laptop = enrol(daemon, desktop, request, {"lock_command": ["locker"]})
        desktop.start_agent(QUICK)
        alarm(laptop, "lock")
        assert laptop.wait("silent")["reason"] == "lock_failed"
        until(lambda: desktop.notifications == ["The screen did not lock"])

        other = start_i3lock(desktop)
        (desktop.folder / "taken").touch()
        desktop.click_notification()
        until(lambda: not desktop.status()["lock_fault"])
        (desktop.folder / "taken").rename(desktop.folder / "password")
        assert laptop.state["state"] == "locked"
        other.terminate()
        assert laptop.wait("cleared")["method"] == "system"
        assert (desktop.folder / "runs").read_text() == "\n" * 3


def test_a_lock_that_comes_before_the_desktop_listens_is_tried_once_more(daemon, request):
    with Desktop(locker=False) as desktop:
        laptop = enrol(daemon, desktop, request)
        desktop.start_agent(QUICK | {"agent.DESKTOP_START": 4})
        desktop.await_capture()
        desktop.set(TimestampMonotonic=time.monotonic_ns() // 1000)
        alarm(laptop, "lock")
        assert laptop.wait("silent")["reason"] == "lock_failed"
        assert desktop.locks == 2


def test_nothing_is_captured_at_a_login_prompt(daemon, desktop, laptop):
    def hops():
        return daemon.metric("stillyou_messages_total", kind="rhythm")

    def some(count):
        return [(f"Key{'ABCDEFGHIJKLMNOP'[i % 16]}", 25 * i, 25 * i + 18) for i in range(count)]

    desktop.start_agent(QUICK)
    before, locker = hops(), []
    for cover, uncover in [
        (lambda: desktop.set(LockedHint=True), lambda: desktop.set(LockedHint=False)),
        (lambda: desktop.set(Active=False), lambda: desktop.set(Active=True)),
        (lambda: locker.append(start_i3lock(desktop)), lambda: locker[0].terminate()),
    ]:
        desktop.await_capture()
        desktop.type(some(16))  # too few for a hop, unless they were kept
        cover()
        desktop.await_capture(False)
        desktop.type(some(30))
        uncover()
    desktop.await_capture()
    assert hops() == before
    desktop.type(some(64))
    until(lambda: hops() > before)


def test_an_ordinary_unlock_verifies_and_a_pause_takes_one_of_its_own(desktop, laptop):
    desktop.start_agent()
    assert laptop.state["verified_at"] is None
    desktop.set(LockedHint=True)
    desktop.unlock()
    until(lambda: laptop.state["verified_at"])

    asking = desktop.spawn(*STILLYOU, "agent", "pause", "--for", "10m")
    until(lambda: desktop.locked)
    assert laptop.state["state"] == "trusted"
    desktop.unlock()
    assert asking.wait(60) == 0
    assert laptop.wait("paused")["by"] == "owner"
    desktop.await_capture(False)
    assert re.search(r"state +trusted", desktop.cli("agent", "resume").stdout)
    desktop.await_capture()
    assert "already running" in desktop.cli("agent", check=False).stderr


def test_the_owner_is_asked_after_an_unlock_and_can_teach(daemon, desktop, laptop):
    def stages():
        return [template.stage for template in views.show_user(daemon.operator.database, laptop.name).templates]

    desktop.start_agent(QUICK)
    laptop.send("keys", Typist(2).message(200))
    laptop.wait("lock")
    desktop.unlock()
    until(lambda: desktop.notifications and desktop.notifications[-1].startswith("Was that you, at "))
    assert stages() == ["template"]
    desktop.click_notification(button="Yes, it was me")
    until(lambda: stages() == ["template", "candidate"])
    assert desktop.locks == 1

    asking = desktop.spawn(*STILLYOU, "agent", "teach")
    until(lambda: desktop.locked)
    assert not laptop.state["teaching"]
    desktop.unlock()
    assert asking.wait(60) == 0
    assert laptop.state["teaching"]


def test_a_challenge_that_runs_out_behind_the_lock_screen_has_its_own_reason(tmp_path, desktop, request):
    with Daemon(tmp_path, policy={"answer_within": "2s"}) as daemon:
        laptop = enrol(daemon, desktop, request)
        desktop.start_agent(QUICK)
        desktop.set(LockedHint=True)
        until(lambda: daemon.operator.unit_of_work().device(laptop.name).record.screen_locked)
        alarm(laptop, "reauth")
        assert laptop.wait("lock")["reason"] == "no_answer_screen_locked"


def test_a_closed_lid_and_a_logout_are_ordinary(daemon, desktop, laptop):
    desktop.start_agent()
    until(lambda: desktop.inhibitors)
    desktop.set("", MANAGER, PreparingForSleep=True)
    until(lambda: not desktop.inhibitors)
    assert not desktop.status()["connected"]
    until(lambda: not daemon.operator.unit_of_work().device(laptop.name).record.online)
    desktop.set("", MANAGER, PreparingForSleep=False)
    until(lambda: desktop.inhibitors and desktop.status()["connected"])
    desktop.x_server.terminate()
    desktop.set(State="closing")
    assert desktop.agent.wait(30) == 0
    time.sleep(3.5)  # longer than the daemon waits for a device to come back
    assert laptop.types() == ["enrolled"]
    assert not desktop.calls(LOGIND, desktop.session, "Lock")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_agent_is_reported(desktop, laptop, how):
    desktop.start_agent()
    desktop.agent.send_signal(how)
    assert laptop.wait("silent")["reason"] == "connection_lost"


def test_a_failed_capture_is_reported_and_locks_still_work(desktop, laptop):
    desktop.start_agent(QUICK | {"capture.capture.PATIENCE": 0.5, "capture.capture.RETRY_SECONDS": 0.2})
    desktop.await_capture()
    desktop.x_server.kill()
    assert laptop.wait("silent")["reason"] == "capture_failed"
    assert until(lambda: desktop.notifications) == ["stillyou cannot see your typing"]
    alarm(laptop, "lock")
    until(lambda: desktop.locked)


def test_the_daemons_own_model_is_fetched(tmp_path, desktop, request):
    model = Model(Model.load(SHIPPED / "keys").files | {"note.json": b"{}"}, "here")
    model.save(tmp_path / "model")
    with Daemon(tmp_path, models={"keys": str(tmp_path / "model")}) as daemon:
        laptop = enrol(daemon, desktop, request)
        desktop.start_agent()
        until((desktop.folder / ".cache/stillyou/models" / model.id / "id").exists)
        desktop.await_capture()
        desktop.type(zip(*Typist(0, 1).message(32).values(), strict=True))
        until(lambda: daemon.metric("stillyou_messages_total", kind="rhythm"))
        daemon.settle()
        assert (laptop.errors, laptop.state["unscorable"]) == ([], None)
