"""Made-up typing as rows of (code, down, up), for testing how keys are cleaned and cut."""

import random

from stillyou.messages.keys import Keys
from stillyou.messages.wire import decode
from stillyou.verifiers.keys.assess import assess
from stillyou.verifiers.keys.cutter import KeysCutter, stack

TEXT = "the old mill by the river kept turning long into the night while people in town slept and only a dog was up "


def typed(count, seed=0, text=TEXT, start=1000):
    chance, rows, down = random.Random(seed), [], start
    for index in range(count):
        letter = text[index % len(text)]
        rows.append(("Space" if letter == " " else f"Key{letter.upper()}", down, down + chance.randint(60, 115)))
        down += chance.randint(120, 300)
    return rows


def payload(rows, **more):
    return dict(zip(("code", "down", "up"), map(list, zip(*rows, strict=True)), strict=True)) | more


def hops_of(rows, size=25, cutter=None):
    """The assessed hops of these rows, sent `size` at a time."""
    cutter, hops = cutter or KeysCutter(), []
    for start in range(0, len(rows), size):
        hops += cutter.cut(decode(payload(rows[start : start + size]), Keys))
    assess(hops)
    return hops


def strokes_of(rows, size=25):
    """Key, hold, interval and Shift's lead of each stroke that the encoder would see."""
    cutter = KeysCutter()
    hops = [hop for hop in hops_of(rows, size, cutter) + cutter.finish() if hop.samples]
    return [stroke for stroke in stack(hops)[:, 1:].reshape(-1, 4).tolist() if stroke[0]]
