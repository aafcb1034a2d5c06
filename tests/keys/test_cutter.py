"""What real keyboards send, and the strokes that it becomes."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigs.strokes import hops_of, payload, strokes_of, typed
from stillyou.messages.keys import Keys
from stillyou.messages.wire import decode
from stillyou.verifiers.keys.cutter import HOP, NO_INTERVAL, KeysCutter
from stillyou.verifiers.keys.keymap import KEYS, UNKNOWN

A, B = KEYS["KeyA"], KEYS["KeyB"]
PRESSES = [0, 500, 533, 566, 599]
HELD = {
    "one release for all": [(down, 640) for down in PRESSES],
    "only the last is released": [(down, None) for down in PRESSES[:-1]] + [(599, 640)],
    "only the first is released": [(0, 640)] + [(down, None) for down in PRESSES[1:]],
    "released at each press": list(zip(PRESSES, [*PRESSES[1:], 640], strict=True)),
}


def taps(code, start, period, hold, count=60):
    return [(code, start + period * n, start + period * n + hold) for n in range(count)]


@pytest.mark.parametrize("size", [1, 2, 25])
@pytest.mark.parametrize(("code", "key"), [("KeyA", A), (229, UNKNOWN)])
@pytest.mark.parametrize("style", HELD)
def test_a_held_key_is_one_stroke(style, code, key, size):
    rows = [(code, down, up) for down, up in HELD[style]] + [("KeyB", 800, 890)]
    assert strokes_of(rows, size) == [[key, 640, NO_INTERVAL, 0], [B, 90, 800, 0]]


@pytest.mark.parametrize("first", [5, 490], ids=["tapped at once", "held until it repeats"])
@pytest.mark.parametrize(("period", "hold"), [(20, 0), (33, 1), (33, 16), (40, 30), (90, 45)])
def test_a_held_key_that_comes_as_taps_is_one_stroke(period, hold, first):
    rows = [("KeyA", 0, first), *taps("KeyA", 500, period, hold, 25), ("KeyB", 2900, 2990)]
    assert strokes_of(rows, size=3) == [[A, 500 + 24 * period + hold, NO_INTERVAL, 0], [B, 90, 2900, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        taps("Backspace", 0, 25, 1, 500),
        taps("ArrowDown", 0, 25, 1, 500),
        taps("Backspace", 0, 150, 1, 500),
        [([0, 37][n % 2], 16 * n, None) for n in range(500)],
    ],
    ids=["fast", "an arrow", "slow", "under two codes"],
)
def test_a_held_key_is_neither_evidence_nor_a_program(rows):
    assert not any(hop.weight or "machine" in hop.flags for hop in hops_of(rows))


@pytest.mark.parametrize("period", [35, 60, 100, 250, 1000])
@pytest.mark.parametrize("before", [5, HOP - 4, HOP + 2])
def test_evenly_timed_keys_amid_prose_are_no_strokes(before, period):
    prose, after = typed(before), typed(30, start=60_000)
    times = [15_000 + period * n + n * n % 7 for n in range(12)]
    auto = [(code, down, down + 12) for (code, *_), down in zip(typed(12, text="hunter"), times, strict=True)]
    assert strokes_of(prose + auto + after, size=3) == strokes_of(prose + after)


def test_a_doubled_letter_is_two_strokes():
    assert strokes_of([("KeyA", 0, 80), ("KeyA", 140, 215)]) == [[A, 80, NO_INTERVAL, 0], [A, 75, 140, 0]]


def test_unknown_keys_may_overlap_and_touch():
    assert len(strokes_of([(0, 0, 120), (0, 80, 160), (0, 160, 250), (0, 200, 250)])) == 4


@pytest.mark.parametrize("up", [None, 150])
def test_a_stroke_without_a_proper_release_is_skipped(up):
    rows = [("KeyA", 0, 80), ("KeyC", 200, up), ("KeyB", 400, 490)]
    assert strokes_of(rows) == [[A, 80, NO_INTERVAL, 0], [B, 90, 200, 0]]


def test_rows_out_of_order_are_the_same_as_in_order():
    rows = typed(60)
    assert strokes_of(random.Random(0).sample(rows, 60), size=60) == strokes_of(rows)


def test_names_and_legacy_numbers_are_the_same_keys():
    rows = typed(60)
    assert strokes_of([(32 if code == "Space" else ord(code[-1]), *times) for code, *times in rows]) == strokes_of(rows)


@pytest.mark.parametrize("start", [0, 7_200_000], ids=["the clock restarts", "hours pass"])
def test_no_interval_spans_a_break(start):
    strokes = strokes_of(typed(10, start=50_000) + typed(10, start=start), size=10)
    assert [index for index, stroke in enumerate(strokes) if stroke[2] == NO_INTERVAL] == [0, 10]
    assert len(strokes) == 20


@pytest.mark.parametrize("shift", [[(100, 400)], [(100, 100)], [(100, None), (130, None), (160, 400)]])
def test_shift_is_only_a_lead_before_its_letter(shift):
    rows = [("KeyA", 0, 80), *(("ShiftLeft", *times) for times in shift), ("KeyB", 250, 340), ("KeyA", 500, 570)]
    assert strokes_of(rows) == [[A, 80, NO_INTERVAL, 0], [B, 90, 250, 150], [A, 70, 250, 0]]


def test_shortcuts_arrows_and_digits_are_not_strokes():
    rows = [("ControlLeft", 0, 400), ("KeyC", 200, 300), ("ArrowLeft", 600, 700), ("Digit4", 800, 900), (97, 950, 990)]
    assert strokes_of([*rows, ("KeyA", 1100, 1180)]) == [[A, 80, NO_INTERVAL, 0]]


def test_a_stuck_modifier_hides_three_keys_at_most():
    assert len(strokes_of([("ControlLeft", 900, 9000), *typed(30)])) == 27


@pytest.mark.parametrize("filler", ["ArrowRight", "Digit1", "Tab", "ControlLeft", "ShiftLeft"])
def test_prose_between_other_keys_is_still_evidence(filler):
    rows = [row for code, down, up in typed(241) for row in ((code, down, up), (filler, down + 50, down + 90))]
    assert sum(hop.weight for hop in hops_of(rows)) > 3


def test_prose_in_short_bursts_adds_up():
    rows = [(code, down + 600_000 * (n // 4), up + 600_000 * (n // 4)) for n, (code, down, up) in enumerate(typed(97))]
    assert [hop.weight > 0.8 for hop in hops_of(rows, size=4)] == [True] * 4


def test_a_strange_code_is_scored_on_its_timing():
    assert {stroke[0] for stroke in strokes_of([("Wingding", 0, 80), (-5, 200, 280), (10**12, 400, 480)])} == {UNKNOWN}


@pytest.mark.parametrize("before", range(HOP - 3, HOP + 2))
def test_no_key_of_a_burst_is_a_stroke(before):
    prose, after = typed(before), typed(30, start=20_000)
    burst = [(code, 15_000 + 8 * n, 15_004 + 8 * n) for n, (code, *_) in enumerate(typed(20))]
    assert strokes_of(prose + burst + after, size=3) == strokes_of(prose + after)


def test_three_fingers_landing_together_are_no_burst():
    assert len(strokes_of([("KeyI", 0, 90), ("KeyO", 15, 110), ("KeyN", 35, 130), ("Space", 150, 230)])) == 4


def test_dropping_forgets_the_unfinished_hop_but_not_what_was_seen():
    cutter = KeysCutter()
    hops_of(typed(2 * HOP + 10), cutter=cutter)
    cutter.drop()
    assert cutter.finish() == []
    assert [hop.flags for hop in hops_of(typed(HOP + 1, start=90_000), cutter=cutter)] == [("replayed",)]


def test_touch_and_keyboard_never_share_a_hop():
    cutter, hops = KeysCutter(), []
    for index, row in enumerate(typed(2 * HOP + 2)):
        hops += cutter.cut(decode(payload([row], input=["keyboard", "touch"][index % 2]), Keys))
    assert [hop.context for hop in hops] == ["keyboard", "touch"]


STEP = st.sampled_from([1, 10, 25, 90, 150, 300, 600, 5000])
CODE = st.sampled_from(["KeyA", "KeyA", "KeyJ", "Space", 0, 0, 16, 17, "ArrowUp"])


@given(st.lists(st.tuples(CODE, STEP, st.none() | STEP | st.just(-5)), min_size=1, max_size=120), st.integers(1, 9))
def test_how_messages_divide_the_rows_changes_nothing(presses, size):
    rows, down = [], 0
    for code, step, hold in presses:
        rows.append((code, down := down + step, None if hold is None else down + hold))
    assert strokes_of(rows, size) == strokes_of(rows, len(rows))
