"""What each kind of typing is worth."""

import random

import pytest

from rigs.strokes import hops_of, typed
from stillyou.verifiers.keys.assess import TRAITS
from stillyou.verifiers.keys.cutter import HOP, KeysCutter
from stillyou.verifiers.signal import MACHINE, UNSCORABLE

ROWS = typed(10 * HOP + 1)


def timed(interval, hold):
    chance, rows, down = random.Random(1), [], 0
    for code, *_ in ROWS:
        rows.append((code, down := down + chance.randint(*interval), down + chance.randint(*hold)))
    return rows


def picked(choices, between):
    return typed(241, text=between.join(random.Random(0).choices(choices, k=200)))


def rounded(step):
    return [(code, down // step * step, up // step * step) for code, down, up in ROWS]


NO_EVIDENCE = {
    "a password manager": ("machine", timed((2, 12), (1, 1))),
    "an injection device": ("machine", timed((25, 45), (8, 16))),
    "a script at a steady human pace": ("machine", timed((150, 150), (70, 70))),
    "slow auto-type": ("machine", timed((1500, 1502), (0, 1))),
    "auto-type on a rough timer": ("machine", timed((94, 110), (31, 47))),
    "times rounded to 100 ms": ("coarse_clock", rounded(100)),
    "times rounded to 50 ms": ("coarse_clock", rounded(50)),
    "holds of zero": ("no_holds", timed((120, 300), (0, 0))),
    "holds of a soft keyboard": ("no_holds", timed((120, 300), (1, 5))),
    "holds that a relay made up": ("no_holds", timed((120, 300), (50, 50))),
    "no releases": ("no_holds", [(code, down, None) for code, down, _ in ROWS]),
    "no releases and no codes": ("no_holds", [(229, down, None) for _, down, _ in ROWS]),
    "a game": ("not_prose", typed(241, text="wawdsd wew dasq rwadf")),
    "moving about in an editor": ("not_prose", typed(241, text="jkjkhlhljkl")),
    "editor commands": ("not_prose", picked(["jjj", "ciw", "dd", "yyp"], " ")),
    "more editor commands": ("not_prose", picked(["j", "kk", "w", "b", "x", "u", "gg", "dw", "daw", "yy", "p"], "")),
    "digits": ("not_prose", [(f"Digit{down % 10}", down, up) for _, down, up in ROWS]),
    "digits that are all sent as one": ("not_prose", [("Digit0", down, up) for _, down, up in ROWS]),
    "one key that is never released": ("no_holds", [("KeyA", 2 * down, None) for _, down, _ in ROWS]),
}


@pytest.mark.parametrize("case", NO_EVIDENCE)
def test_what_is_no_evidence_weighs_nothing_and_says_why(case):
    flag, rows = NO_EVIDENCE[case]
    hops = hops_of(rows)
    assert {(hop.weight, hop.flags) for hop in hops} == {(0, (flag,))}
    assert sum(hop.size for hop in hops) >= 7 * HOP
    assert flag == MACHINE or flag in UNSCORABLE


def test_shell_commands_are_evidence():
    commands = ["ls", "cd etc", "cat passwd", "sudo su", "whoami", "pwd", "ssh root", "rm rf tmp", "git pull", "ll"]
    assert sum(hop.weight for hop in hops_of(picked(commands, " "))) > 8


def test_a_keyboard_whose_home_row_and_space_have_no_holds_is_still_scored():
    dual_role = {"Space", *(f"Key{letter}" for letter in "ASDFJKL")}
    rows = typed(241, text="a lad had sold all his old silk and asked for a salad ")
    hops = hops_of([(code, up if code in dual_role else down, up) for code, down, up in rows])
    assert sum(hop.weight for hop in hops) > 5


@pytest.mark.parametrize("step", [1, 8, 16])
def test_prose_weighs_in_full_on_ordinary_clocks(step):
    assert [(hop.weight > 0.95, hop.flags) for hop in hops_of(rounded(step))] == [(True, ())] * 10


@pytest.mark.parametrize("code", [0, 229, "Unidentified", ""])
def test_unknown_codes_weigh_less(code):
    hops = hops_of([(code, down, up) for _, down, up in ROWS])
    assert [(0.5 < hop.weight < 0.8, hop.flags) for hop in hops] == [(True, ("unknown_codes",))] * 10


@pytest.mark.parametrize("skipped", range(0, HOP, 5))
@pytest.mark.parametrize("shift", [86_400_000, 1.8e12 + 0.1, -500.5])
def test_a_shifted_replay_is_recognised_wherever_it_starts(skipped, shift):
    cutter, rows = KeysCutter(), typed(3000)
    assert all(hop.weight for hop in hops_of(rows, cutter=cutter))
    hops = hops_of([(code, down + shift, up + shift) for code, down, up in rows[skipped:500]], 7, cutter)
    assert {(hop.weight, hop.flags) for hop in hops[1:]} == {(0, ("replayed",))}


def test_the_same_text_typed_again_is_no_replay():
    cutter = KeysCutter()
    assert all(hop.weight for seed in range(20) for hop in hops_of(typed(500, seed), cutter=cutter))


def test_a_summary_is_coarse():
    (hop, *_) = hops_of(timed((100, 300), (96, 104)))
    assert dict(zip(TRAITS, hop.summary, strict=True)) == {
        "hold_ms": 100,
        "interval_ms": 220,
        "overlap_share": 0,
        "correction_share": 0,
    }
