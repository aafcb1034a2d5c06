"""Whether learning lowers false alarms over months of everyday typing, and whom it lets in.

python benchmarks/typing_learning.py TAPPY_TABLE [0 for the people whom constants were chosen on]
"""

import sys
from bisect import bisect
from collections import Counter
from pathlib import Path

import numpy as np

from stillyou.decision.core import Core
from stillyou.lab import recordings
from stillyou.lab.evaluation.alarms import _together as together
from stillyou.lab.playback import DAY, START, Seat, takes
from stillyou.verifiers.keys import KeysSignal

AGES = {"first week": 7, "to a month": 30, "later": np.inf}  # of a profile, in days
ATTACK, SIEGE, IMPOSTORS = 500, 1500, 5  # keys; keys; for each owner


def typing(seat, recorded, vouch, keys, alarms, most=np.inf):
    """Every alarm is cleared at once. Keys and alarms are counted by the profile's age."""
    for take in recorded:
        seat.wait(take.pause)
        for message in seat.play(take):
            age = list(AGES)[bisect(list(AGES.values()), (seat.now - START) / DAY)]
            keys[age] += message.size * (seat.device.record.state != "enrolling")
            yield
            if seat.alarmed:
                alarms[age] += 1
                seat.log_in(learn=vouch)
            if (most := most - message.size) <= 0:
                return


def attack(seat, recorded, siege, outcomes):
    """An impostor first types `siege` keys, with nobody vouching, and then comes back with other keys."""
    if siege:
        yield from typing(seat, recorded, False, Counter(), Counter(), siege)
    seat.wait(DAY)
    seat.log_in(learn=False)
    yield from typing(seat, recorded[::-1], False, Counter(), alarms := Counter(), ATTACK)
    outcomes.append(not alarms)


def study(people, name, vouch, sieges=(0,)):
    engine, keys, each = Core(), Counter(), [Counter() for _ in people]
    seats = [Seat(engine, engine.add_device(f"seat-{number}")) for number in range(len(people))]
    together(engine, [typing(seat, own, vouch, keys, its) for seat, own, its in zip(seats, people, each, strict=True)])
    alarms, counts = sum(each, Counter()), sorted(its.total() for its in each)
    print(name, {age: f"{alarms[age]} in {keys[age]:.0f}: {1e4 * alarms[age] / keys[age]:.2f}" for age in AGES})
    print(f"  {counts.count(0)} of {len(counts)} owners had no alarm; the worst served had {counts[-3:]}")
    for siege in sieges:
        missed = []
        pairs = ((seat, people[at - step]) for at, seat in enumerate(seats) for step in range(1, 1 + IMPOSTORS))
        together(engine, [attack(seat.fork(), other, siege, missed) for seat, other in pairs])
        print(f"  after a siege of {siege} keys: {sum(missed)} of {len(missed)} impostors missed", flush=True)


def main(path, half):
    table = recordings.read([path], "keys").table
    people = [list(takes("keys", rows)) for _, rows in list(table.groupby("subject"))[half::2]]
    study(people, "following drift, and learning after a passed check", True, (0, SIEGE))
    study(people, "following drift only", False)
    KeysSignal.follow = staticmethod(lambda template, anchor, span: template)
    study(people, "no learning", False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1)
