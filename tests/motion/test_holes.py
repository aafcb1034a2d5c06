"""Samples that are lost, or stamped in batches: they are judged where they can be, and reported where not."""

import numpy as np
import pytest

import stillyou
from rigs.walks import Phone, edited, from_the_app, hops, pieces, recording, sent, walk
from stillyou.messages.motion import Motion, SensorLogger
from stillyou.verifiers.signal import UNSCORABLE

WALK = walk(64)
HOPS = 25  # of 2.56 s in it


def kept(payload, keep, sensors=("accel", "gyro")):
    rows = keep(payload["accel"]["t"] - payload["accel"]["t"][0])
    return edited(payload, lambda column: column[rows], sensors)


def batched(payload, ms, jitter=0, within=0):
    """Each sample stamped when its batch is delivered."""

    def stamps(t):
        batch = ((t - t[0]) // ms).astype(int)
        late = np.random.default_rng(0).uniform(0, jitter, batch[-1] + 1).round()
        return (batch + 1) * ms + late[batch] + (within * ((t - t[0]) % ms) / ms).round()

    return edited(payload, stamps, axes="t")


@pytest.fixture(params=["motion", "sensor-logger"])
def cut(request):
    """The hops of some messages, by either way in."""
    if request.param == "motion":
        return lambda messages: hops(messages, Motion)
    return lambda messages: hops([from_the_app(message, "ios") for message in messages], SensorLogger)


def assert_the_same_walk(found, at_least=0.9):
    signal = stillyou.verifier("motion").signal
    assert len(found) >= HOPS - 3
    assert {(hop.context, hop.flags) for hop in found} == {("walking", ())}
    whole = signal.embed(hops(pieces(WALK, 500)))
    (own, scores), _ = signal.likeness(
        [signal.gallery("walking", [whole])] * 2, np.array([whole[:20], signal.embed(found)[:20]])
    )
    assert scores.mean() > at_least * own.mean()


@pytest.mark.parametrize(("lost", "every"), [(250, 3000), (400, 2000), (200, 1000)])
@pytest.mark.parametrize("rows", [7, 50, 500])
def test_short_holes_are_bridged(cut, lost, every, rows):
    assert_the_same_walk(cut(pieces(kept(WALK, lambda t: t % every >= lost), rows)))


def test_holes_in_the_gyroscope_alone_are_bridged():
    assert_the_same_walk(hops([kept(WALK, lambda t: t % 3000 >= 250, ["gyro"])]))


@pytest.mark.parametrize(
    ("ms", "jitter", "within"), [(40, 0, 0), (100, 0, 0), (200, 40, 3), (1000, 0, 0), (1000, 99, 0)]
)
@pytest.mark.parametrize("rows", [17, 50, 500])
def test_samples_stamped_in_batches_are_valid_motion(cut, ms, jitter, within, rows):
    assert_the_same_walk(cut(pieces(batched(WALK, ms, jitter, within), rows)), at_least=0.85)


def test_a_lost_batch_is_a_hole(cut):
    assert_the_same_walk(cut(pieces(batched(kept(WALK, lambda t: t % 3000 < 2800), 200), 50)))


def test_a_recording_with_batches_and_holes_is_scored():
    verifier = stillyou.verifier("motion")
    whole, *tested = verifier.encode([WALK, batched(WALK, 500), kept(WALK, lambda t: t % 3000 >= 250)])
    assert verifier.score(verifier.enroll([whole]), tested) == pytest.approx(
        [verifier.score(verifier.enroll([whole]), [whole])[0]] * 2, abs=0.08
    )


BROKEN = {
    "long holes": lambda whole: pieces(kept(whole, lambda t: t % 3000 >= 1000), 50),
    "long holes in long messages": lambda whole: pieces(kept(whole, lambda t: t % 3000 >= 1000), 700),
    "more holes than samples": lambda whole: pieces(kept(whole, lambda t: t % 600 >= 300), 50),
    "a clock that restarts": lambda whole: [edited(part, lambda t: t - t[0], axes="t") for part in pieces(whole, 50)],
    "a clock that stands": lambda whole: pieces(edited(whole, lambda t: 0 * t, axes="t"), 50),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_motion_that_makes_no_window_is_accounted_for(cut, fault):
    found = cut(BROKEN[fault](WALK))
    assert {(hop.size, hop.weight, hop.flags) for hop in found} == {(1, 0, ("broken_motion",))}
    assert HOPS - 5 <= len(found) <= HOPS
    assert "broken_motion" in UNSCORABLE


@pytest.mark.parametrize("fault", BROKEN)
def test_a_phone_on_a_table_is_not_reported_whatever_it_loses(fault):
    random = np.random.default_rng(0)
    still = edited(WALK, lambda column: random.normal(0, 0.002, len(column)), axes="xyz")
    assert not any(hop.flags for hop in hops(BROKEN[fault](edited(still, lambda z: z + 9.81, ["accel"], "z"))))


@pytest.mark.parametrize("left", [{"gyroscope", "network"}, {"network"}])
def test_an_accelerometer_that_was_turned_off_is_accounted_for(left):
    messages = [from_the_app(message, "android") for message in pieces(WALK, 50)]
    for message in messages[5:]:
        message["payload"] = [reading for reading in message["payload"] if reading["name"] in left]
    _, *found = hops(messages, SensorLogger)
    assert {hop.flags for hop in found} == {("no_accelerometer",)}
    assert len(found) >= HOPS - 7


def test_a_pause_now_and_then_is_not_reported():
    assert not any(hop.flags for hop in hops(pieces(kept(WALK, lambda t: t % 20_000 < 9000), 50)))


def test_a_phone_that_stays_unscorable_is_reported():
    phone = Phone()
    assert phone.send(pieces(walk(100), 500)) == ["enrolled"]
    assert phone.send(BROKEN["long holes"](walk(800, style=1))) == ["silent"]
    assert phone.state.unscorable == "broken_motion"


@pytest.mark.parametrize(("person", "alarms"), [(3, False), (7, True)])
def test_with_holes_a_real_owner_walks_in_peace_and_another_is_caught(person, alarms):
    phone, rows = Phone(), recording("hapt", person, 1)
    assert phone.send(sent(recording("hapt", 3))) == ["enrolled"]
    assert ("reauth" in phone.send(sent(rows[rows.t % 3000 >= 250]))) == alarms
