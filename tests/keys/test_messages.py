import pytest

from rigs.strokes import payload, typed
from stillyou.messages.keys import Keys, Rhythm
from stillyou.messages.wire import BadMessage, decode

GOOD = payload(typed(5))
HOP = {"embeddings": {"a1": "AAAA"}, "keys": 24}


def scaled(factor, start=0):
    return payload([(code, (start + down) * factor, (start + up) * factor) for code, down, up in typed(5)])


@pytest.mark.parametrize(
    ("message", "reason", "cause"),
    [
        (GOOD | {"up": [1]}, "unequal_columns", "5, 5 and 1"),
        (GOOD | {"down": [float("nan")] * 5}, "malformed", "down"),
        (GOOD | {"code": [1.5] * 5}, "malformed", "code"),
        (GOOD | {"input": "voice"}, "malformed", "input"),
        (scaled(1e-3), "wrong_unit", "seconds"),
        (scaled(1e-3, 1.8e12), "wrong_unit", "seconds"),
        (scaled(1e3), "wrong_unit", "micro"),
        (scaled(1e6, 1.8e12), "wrong_unit", "nano"),
    ],
)
def test_bad_keys_are_refused_with_the_cause(message, reason, cause):
    with pytest.raises(BadMessage, match=cause) as refusal:
        decode(message, Keys)
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    "rows",
    [
        [("KeyW", down, 60_000) for down in range(0, 900, 33)],
        [("ShiftLeft", 0, 0), ("KeyA", 100, 180)],
        [("KeyA", 1.8e12, None)],
    ],
)
def test_odd_holds_are_not_taken_for_another_unit(rows):
    assert len(decode(payload(rows), Keys).down) == len(rows)


@pytest.mark.parametrize(
    "change",
    [{"keys": 0}, {"weight": 1.1}, {"flags": ["x"] * 9}, {"flags": ["<b>"]}, {"embeddings": {"a1": "not base64!"}}],
)
def test_a_hop_is_bounded(change):
    assert decode({"hops": [HOP]}, Rhythm).hops[0].embeddings == {"a1": bytes(3)}
    with pytest.raises(BadMessage):
        decode({"hops": [HOP | change]}, Rhythm)
