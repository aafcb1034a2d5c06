"""Telling a modal editor's commands from text. Commands have a rhythm of their own, which the model never learned."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stillyou.verifiers.keys.keymap import EMPTY, KEY_COUNT, KEYS, UNKNOWN
from stillyou.verifiers.signal import Floats

# Common commands of vi and its relatives, the most used ones more than once. Shift, digits and Escape give no strokes.
_COMMANDS = """j j j jj jjj jjj k k kk kkk h hh hhh l l ll lll w w ww www b b bb bbb e ee x x xx u u uu p p n nn . .
dd dd dd yy yy yyp yyp ddp cc gg gg g zz dw dw cw cw yw db de dj dk d ciw ciw diw yiw viw caw daw ci' ci[ di[ dap yap
vip vj vjj vy vd v o i a ;w ;w ;q ;wq == ,, [[ ]]"""
_STRAY = 0.12  # the share of an editor's keys that fit no listed command
_PUNCTUATION = {".": "Period", ",": "Comma", ";": "Semicolon", "'": "Quote", "=": "Equal"}
_PUNCTUATION |= {"[": "BracketLeft", "]": "BracketRight"}


def _pair_odds() -> Floats:
    """For each key after each other, the log odds of a command against text in which all keys are equally likely.

    Knowing nothing of text makes this hold for shell commands, and for any language and layout.
    """
    starts, ends, pairs = np.zeros(KEY_COUNT), np.ones(KEY_COUNT), np.zeros((KEY_COUNT, KEY_COUNT))
    for command in _COMMANDS.split():
        keys = [KEYS[_PUNCTUATION.get(letter, f"Key{letter.upper()}")] for letter in command]
        starts[keys[0]] += 1
        ends[keys[-1]] += 1
        for pair in pairwise(keys):
            pairs[pair] += 1
    counts = pairs + np.outer(ends, starts / starts.sum())
    odds = np.log(_STRAY + (1 - _STRAY) * 26 * counts / counts.sum(1, keepdims=True))
    odds[:, [KEYS["Space"], KEYS["Enter"], KEYS["Backspace"]]] = 0
    odds[:, [EMPTY, UNKNOWN]] = -0.7  # a key that is missing or unknown is taken for text
    return np.asarray(odds, np.float32)


_PAIR_ODDS = _pair_odds()


def editor_odds(keys: NDArray[np.intp]) -> Floats:
    """The log odds that each row of keys is commands. A row starts with the key before its hop."""
    odds: Floats = _PAIR_ODDS[keys[:, :-1], keys[:, 1:]].sum(1)
    return odds
