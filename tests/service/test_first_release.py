"""What the first release stored opens whole, and still guards. Only documented interfaces are used here."""

import json
import shutil
import time
import urllib.request
from pathlib import Path

import pytest

from rigs import until
from rigs.daemon import Daemon, Device
from rigs.hands import Person
from rigs.integrations import webhook
from rigs.receiver import Receiver
from stillyou.demo.phone import Walker
from stillyou.demo.typist import Typist
from stillyou.verifiers.model import SHIPPED, Model

FOLDER = Path(__file__).with_name("first_release")
LOGINS = json.loads((FOLDER / "logins.json").read_text())
WRITTEN = 1_798_913_360


@pytest.fixture(scope="module", params=["store", "backup"])
def daemon(request, tmp_path_factory):
    """It runs a minute after the store was written, so that nothing in it has expired."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None) or pytest.skip("needs libfaketime")
    env = {"LD_PRELOAD": str(library), "FAKETIME": f"{WRITTEN + 60 - time.time():+.0f}"}
    folder = tmp_path_factory.mktemp(request.param)
    with Receiver() as receiver:
        hook = webhook(receiver, folder, name="siem")
        daemon = Daemon(folder, env=env | {"FAKETIME_DONT_FAKE_MONOTONIC": "1"}, integrations=[hook])
        daemon.receiver = receiver
        if request.param == "store":
            daemon.state_dir.mkdir()
            shutil.copy(FOLDER / "stillyou.db", daemon.state_dir)
        else:
            daemon.cli("restore", FOLDER / "stillyou.db", env=daemon.env)
        with daemon:
            yield daemon


def connect(daemon, name):
    daemon.devices.append(device := Device(daemon, name, LOGINS["passwords"][name]))
    return device


def read(daemon, path):
    request = urllib.request.Request(f"{daemon.url}/v1/{path}", headers={"Authorization": f"Bearer {LOGINS['token']}"})
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def test_all_is_there(daemon):
    owner = read(daemon, "users/owner/export")
    assert (owner["subject"], owner["methods"]) == ("owner@example.org", ["pin", "signature"])
    assert [(t["context"], t["complete"]) for t in owner["templates"]] == [("keyboard", True), ("walking", True)]
    assert [(day["keys"], day["motion"]) for day in owner["counts"]] == [(288, 0), (0, 28)]
    desk = read(daemon, "devices/desk")
    assert [each["event"]["type"] for each in desk["events"]] == ["lock", "reauth", "enrolled"]
    assert [template["complete"] for template in desk["templates"]] == [True, True]
    assert read(daemon, "devices/newcomer")["progress"] == pytest.approx(0.57, abs=0.01)


def test_the_queued_events_are_delivered(daemon):
    events = [request.event for request in daemon.receiver.wait(4)]
    assert [event["type"] for event in events if event["device"] == "desk"] == ["enrolled", "reauth", "lock"]


def test_the_lock_stands_until_it_is_cleared(daemon):
    desk = connect(daemon, "desk")
    assert desk.state["state"] == "locked"
    daemon.cli("device", "clear", "desk", env=daemon.env)
    assert desk.wait("cleared")["seq"] == 4


def test_typing_is_guarded_and_the_pin_and_signature_pass(daemon):
    laptop, owner = connect(daemon, "laptop"), Person(1)
    set_up = [owner.pin("73920461") for _ in range(5)], [owner.signature() for _ in range(5)]
    answers = {"pin": owner.pin("73920461"), "signature": owner.signature()}
    assert all(answer not in used for answer, used in zip(answers.values(), set_up, strict=True))
    for sitting, (method, sample) in enumerate(answers.items(), 1):
        stranger = Typist(1, sitting)
        while not laptop.state["challenge"]:
            assert stranger.clock < 100_000
            laptop.send("keys", stranger.message(25))
            daemon.settle()
        laptop.send("answer", {"challenge": laptop.state["challenge"]["id"], "method": method, "sample": sample})
        assert laptop.wait("cleared")["method"] == method
    laptop.send("keys", Typist(0, 1).message(500))
    daemon.settle()
    assert laptop.state["state"] == "trusted"


def test_the_typing_profile_moves_to_the_present_model_and_goes_on_guarding(daemon):
    laptop, present = connect(daemon, "laptop"), Model.load(SHIPPED / "keys").id
    laptop.send("keys", Typist(0, 2).message(1500))
    until(lambda: laptop.state["models"] == [present])
    assert laptop.state["state"] == "trusted"
    laptop.send("keys", Typist(1, 3).message(500))
    laptop.wait("lock")
    daemon.cli("device", "clear", "laptop", env=daemon.env)


def test_walking_is_guarded(daemon):
    phone, owner, thief = connect(daemon, "phone"), Walker(0), Walker(1)
    phone.send("motion", *(owner.message(5) for _ in range(10)))
    until(lambda: phone.state["last_evidence"] > "2027-01-02T18:10")
    assert "reauth" not in phone.types()
    phone.send("motion", *(thief.message(5) for _ in range(12)))
    assert phone.wait("reauth")["reason"] == "motion_mismatch"


def test_the_enrolment_goes_on(daemon):
    newcomer = connect(daemon, "newcomer")
    newcomer.send("keys", Typist(2, 1).message(800))
    newcomer.wait("enrolled")
