"""Challenges on a real daemon."""

import json
import subprocess

import pytest

from rigs import shared, until
from rigs.daemon import Daemon
from rigs.desk import INTRUDER, OWNER
from rigs.hands import Person
from stillyou.demo.typist import Typist
from stillyou.verifiers.method import method

PIN = "73920461"
STRANGE_KEYBOARD = INTRUDER  # the owner's typing on it is just as foreign; only their claim tells them apart


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("answers"), log_level="debug", policy={"grip": True}) as daemon:
        yield daemon


class Seat:
    """An enrolled device of a user of its own."""

    def __init__(self, daemon, name):
        self.daemon, self.name, self.device, self.sittings = daemon, name, daemon.device(name), 0
        self.type(OWNER, 1000)
        self.device.wait("enrolled")

    def set_up(self, kind, samples):
        self.daemon.operator.set_method(self.name, kind, method(kind).set_up(samples))

    def type(self, style, keys):
        self.sittings += 1
        typist = Typist(style, self.sittings)
        typist.clock = 1e6 * self.sittings
        self.device.send("keys", *(typist.message(10) for _ in range(keys // 10)))

    def challenged(self, style=INTRUDER):
        """Type until the challenge comes, and no further."""
        self.sittings += 1
        typist, before = Typist(style, self.sittings), self.device.types().count("reauth")
        typist.clock = 1e6 * self.sittings
        for _ in range(12):
            self.device.send("keys", typist.message(25))
            self.daemon.settle()
            if self.device.types().count("reauth") > before:
                break
        self.challenge = self.device.wait("reauth", 10)["challenge"]
        return self.challenge

    def answer(self, kind, sample, challenge=None):
        self.device.send("answer", {"challenge": challenge or self.challenge["id"], "method": kind, "sample": sample})

    def passes(self, kind, sample):
        self.answer(kind, sample)
        assert self.device.wait("cleared")["method"] == kind

    def refusal(self, *answer):
        before = len(self.device.errors)
        self.answer(*answer)
        return until(lambda: self.device.errors[before:])[0]["reason"]


@pytest.fixture
def seat(daemon):
    return Seat(daemon, f"laptop-{len(daemon.devices)}")


@pytest.fixture
def owner(seat):
    owner = Person(1)
    seat.set_up("pin", [owner.pin(PIN) for _ in range(5)])
    return owner


def test_a_pin_passes_once_and_is_written_nowhere(daemon, seat):
    owner = Person(1)
    samples = json.dumps([owner.pin(PIN) for _ in range(5)])
    daemon.cli("user", "set-method", seat.name, "pin", "-", input=samples)
    assert seat.challenged()["methods"] == ["pin"]
    assert seat.refusal("pin", Person(3).pin(PIN)) == "wrong_answer"  # an odd manner leaves another try
    seat.passes("pin", answer := owner.pin(PIN))
    assert seat.refusal("pin", owner.pin(PIN)) == "unknown_challenge"
    written = subprocess.check_output(["cat", daemon.log, *daemon.state_dir.iterdir()])
    for spelling in (PIN, '","'.join(PIN), "', '".join(PIN), "\xa1".join(PIN), str(answer["down"][3])):
        assert spelling.encode("latin-1") not in written


def test_a_real_signature_passes_but_not_its_forgery_or_its_replay(seat):
    pandas = pytest.importorskip("pandas")
    from stillyou.lab.answers import signers

    [(genuine, forged)] = signers(pandas.read_parquet(shared("data/signature/svc2004.parquet")).query("subject == 1"))
    seat.set_up("signature", genuine[:5])
    seat.challenged()
    assert seat.refusal("signature", forged[0]) == "wrong_answer"
    seat.passes("signature", genuine[5])
    seat.type(OWNER, 400)
    seat.challenged()
    replay = genuine[5] | {name: [2 * value + 900 for value in genuine[5][name]] for name in "xy"}
    assert seat.refusal("signature", replay) == "wrong_answer"
    seat.passes("signature", genuine[6])


def test_a_falsely_rejected_owner_passes_and_is_then_left_in_peace(daemon, seat, owner):
    seat.challenged(STRANGE_KEYBOARD)
    seat.passes("pin", owner.pin(PIN))
    seat.device.send("claim", {"mine": True})
    seat.type(STRANGE_KEYBOARD, 1000)
    seat.type(OWNER, 400)
    seat.type(STRANGE_KEYBOARD, 500)
    daemon.settle()
    assert seat.device.types() == ["enrolled", "reauth", "cleared", "learned"]


def test_an_intruder_is_not_learned_when_the_owner_returns_and_passes(daemon, seat, owner):
    seat.challenged()
    seat.passes("pin", answer := owner.pin(PIN))
    seat.type(OWNER, 400)
    daemon.settle()
    assert seat.device.types() == ["enrolled", "reauth", "cleared"]
    seat.challenged()
    replay = answer | {name: [time + 60_000 for time in answer[name]] for name in ("down", "up")}
    assert seat.refusal("pin", replay) == "wrong_answer"


def test_bad_answers_are_refused_and_only_guesses_count_towards_a_lock(daemon, seat, owner):
    seat.set_up("signature", [owner.signature() for _ in range(5)])
    seat.challenged()
    neighbour = Seat(daemon, "neighbour")
    assert seat.refusal("pin", owner.pin(PIN), neighbour.challenged()["id"]) == "unknown_challenge"
    assert seat.refusal("pin", owner.pin("12")) == "unusable"
    assert seat.refusal("signature", {"t": [0], "x": [1], "y": [1]}) == "unusable"
    for guess in ("1232", "1233"):
        assert seat.refusal("pin", owner.pin(guess)) == "wrong_answer"
    assert seat.device.types() == neighbour.device.types() == ["enrolled", "reauth"]
    seat.answer("pin", owner.pin("1234"))
    assert seat.device.wait("lock")["reason"] == "too_many_failures"


def test_a_grip_only_adds_to_a_signature(daemon, seat):
    pytest.importorskip("cv2")
    for seed in (2, 3, 4):
        daemon.operator.add([f"desk-{seed}"])
        other = Person(seed)
        daemon.operator.set_method(f"desk-{seed}", "grip", method("grip").set_up([other.grip() for _ in range(5)]))
    owner = Person(1)
    seat.set_up("signature", [owner.signature() for _ in range(5)])
    seat.set_up("grip", [owner.grip() for _ in range(5)])
    seat.challenged()
    assert seat.refusal("grip", owner.grip()) == "method_not_offered"
    seat.answer("signature", owner.signature())
    until(lambda: "grip" in seat.device.state["challenge"]["methods"])
    assert seat.refusal("grip", Person(8).grip()) == "wrong_answer"
    seat.passes("grip", owner.grip())
