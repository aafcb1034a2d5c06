import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigs.hands import Person
from stillyou import BadMessage, verifier
from stillyou.verifiers.method import method
from stillyou.verifiers.signature.warping import warping_path

signature, matcher = method("signature"), verifier("signature")


@pytest.fixture
def owner():
    return Person(1)


@pytest.fixture
def samples(owner):
    return [owner.signature() for _ in range(5)]


@pytest.fixture
def credential(samples):
    return signature.set_up(samples)


def changed(sample, **columns):
    return sample | {name: change(np.array(sample[name])) for name, change in columns.items()}


def test_the_owner_passes_and_a_forger_or_a_stranger_does_not(owner, credential):
    answers = owner.signature(), Person(2).forgery(of=owner), Person(3).signature()
    assert [signature.check(credential, answer).result for answer in answers] == ["passed", "wrong", "wrong"]


@pytest.mark.parametrize("hertz", [40, 60, 240, 1000])
def test_any_sample_rate_will_do(owner, credential, hertz):
    assert signature.check(credential, owner.signature(hertz)).result == "passed"


@given(st.floats(1e-3, 1e3), st.floats(-1e5, 1e5), st.floats(0, 2e12))
def test_size_place_and_clock_change_no_score(size, place, clock):
    owner = Person(1)
    profile, sample = matcher.enroll(matcher.encode([owner.signature() for _ in range(2)])), owner.signature()
    moved = changed(sample, x=lambda x: size * x + place, y=lambda y: size * y - place, t=lambda t: t + clock)
    first, second = matcher.score(profile, matcher.encode([sample, moved]))
    assert first == pytest.approx(second, abs=0.1)


def test_disorder_doubled_points_and_a_made_up_pressure_change_no_score(owner, samples):
    sample = owner.signature()
    untidy = {name: column[::-1] + column[:9] for name, column in sample.items()}
    features = matcher.encode([sample, untidy, sample | {"pressure": [0.5] * len(sample["t"])}])
    assert np.ptp(matcher.score(matcher.enroll(matcher.encode(samples)), features)) < 1e-6


def test_a_signature_set_up_with_a_pen_can_be_given_by_finger(owner, samples):
    pressed = [s | {"pressure": 2 + np.sin(np.divide(s["t"], 100 + n))} for n, s in enumerate(samples)]
    assert signature.check(signature.set_up(pressed), owner.signature()).result == "passed"


@pytest.mark.parametrize(
    "disguise",
    [
        {},
        {"t": lambda t: t + 1.8e12},
        {"t": lambda t: 1.2 * t + 80 * np.sin(t / 300)},
        {"x": lambda x: 3 * x + 500, "y": lambda y: 2 * y - 40},
        {"x": np.round, "y": np.round},
        dict.fromkeys("txy", lambda column: np.interp(np.arange(2 * len(column) - 1) / 2, range(len(column)), column)),
    ],
)
def test_a_repeat_fails_in_any_disguise(owner, samples, credential, disguise):
    answers = [owner.signature(), Person(2).forgery(of=owner)]
    for answer in answers:
        credential = signature.check(credential, answer).credential
    for earlier in samples[:1] + answers:
        assert signature.check(credential, changed(earlier, **disguise)) == ("repeated", credential)


def test_the_references_follow_a_signature_that_changes(owner, credential):
    followed = credential
    for _ in range(30):
        owner.waves = owner.waves[0], owner.waves[1] + 0.04 * np.resize([1, -1], 9)
        followed = signature.check(followed, owner.signature()).credential
    assert signature.check(followed, owner.signature()).result == "passed"
    assert signature.check(credential, owner.signature()).result == "wrong"


def test_forgeries_teach_nothing(owner, credential):
    forger = Person(2)
    for _ in range(12):
        result, credential = signature.check(credential, forger.forgery(of=owner))
        assert result == "wrong"
    assert signature.check(credential, owner.signature()).result == "passed"


@pytest.mark.parametrize(
    ("sample", "complaint"),
    [
        ({}, "missing required field"),
        (dict.fromkeys("txy", ()), "at least 10 different points"),
        (dict.fromkeys("txy", (1,)), "at least 10 different points"),
        ({"t": [*range(50)], "x": [3] * 50, "y": [4] * 50}, "at least 10 different points"),
        (dict.fromkeys("txy", tuple(range(50))), "straight line"),
        (dict.fromkeys("txy", tuple(range(7000))), "7000 points; the limit is 6000"),
        (dict.fromkeys("txy", tuple(range(70_000))), "262144"),
        (Person(1).signature() | {"x": [1, 2]}, "differ in length"),
        (changed(Person(1).signature(), t=lambda t: 0 * t), "times are ms"),
        (changed(Person(1).signature(), t=lambda t: t / 1000), "times are ms"),
        (changed(Person(1).signature(), t=lambda t: t * 1e6), "times are ms"),
        (changed(Person(1).signature(), x=lambda x: x * np.nan), "Expected `float`"),
    ],
)
def test_bad_signatures_are_refused(credential, sample, complaint):
    with pytest.raises(BadMessage, match=complaint):
        signature.check(credential, sample)


def test_a_set_up_takes_five_different_samples_of_one_signature(samples):
    for last, complaint in [(samples[0], "sample 5 is a copy"), (Person(3).signature(), "sample 5 is too unlike")]:
        with pytest.raises(BadMessage, match=complaint):
            signature.set_up([*samples[:4], last])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(st.lists(st.tuples(st.floats(0, 5e3), *[st.floats(-1e15, 1e15)] * 3), min_size=10, max_size=30))
def test_no_scribble_passes_or_crashes(points):
    owner, scribble = Person(1), dict(zip(["t", "x", "y", "pressure"], zip(*points, strict=True), strict=True))
    profile = matcher.enroll(matcher.encode([owner.signature() for _ in range(3)]))
    assert not matcher.score(profile, matcher.encode([scribble]))[0] >= 0


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 1000))
def test_no_alignment_is_cheaper_than_the_warping_path(n, m, seed):
    a, b = np.split(np.random.default_rng(seed).normal(size=(n + m, 3)), [n])
    cost, least = ((a[:, None] - b) ** 2).sum(2), {(-1, -1): 0}
    for i, j in np.ndindex(n, m):
        least[i, j] = cost[i, j] + min(least.get(cell, np.inf) for cell in [(i - 1, j - 1), (i - 1, j), (i, j - 1)])
    path = warping_path(a, b)
    assert (path[0], path[-1]) == ((0, 0), (n - 1, m - 1))
    assert set(map(tuple, np.diff(path, axis=0))) <= {(0, 1), (1, 0), (1, 1)}
    assert sum(cost[cell] for cell in path) == pytest.approx(least[n - 1, m - 1])
