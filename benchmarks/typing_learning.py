"""False alarms over months of everyday typing, and whether a profile that has been used lets more strangers in.

python benchmarks/typing_learning.py TAPPY_TABLE [HALF [MODEL_FOLDER]]

HALF is 1 by default, and 0 for the people whom constants were chosen on.
"""

import sys
from bisect import bisect
from collections import Counter
from pathlib import Path

import numpy as np

from stillyou.decision.core import Core
from stillyou.decision.models import Models
from stillyou.lab import recordings
from stillyou.lab.evaluation.alarms import _together as together
from stillyou.lab.playback import DAY, START, Seat
from stillyou.lab.playback import takes as takes_of
from stillyou.lab.signals import STUDIES

AGES = {"first week": 7, "to a month": 30, "later": np.inf}  # of a profile, in days
FRESH, ATTACK, IMPOSTORS = 1500, 500, 10  # the owner's keys in a fresh profile; an impostor's keys; for each owner
STUDIES["keys"].message_size = 24  # no delay is measured here, so fewer messages do


def owner(seat, takes, keys, alarms, fresh):
    """Each alarm is cleared and claimed at once. Keys and alarms are counted by the profile's age."""
    typed, forked = 0, False
    for take in takes:
        seat.wait(take.pause)
        for message in seat.play(take):
            age = list(AGES)[bisect(list(AGES.values()), (seat.now - START) / DAY)]
            keys[age] += message.size * (seat.device.record.state != "enrolling")
            yield
            if seat.alarmed:
                alarms[age] += 1
                seat.log_in(learn=True)
            if (typed := typed + message.size) >= FRESH and seat.device.user.enrolled and not forked:
                fresh[seat], forked = seat.fork(), True


def impostor(seat, takes, missed):
    """They come a day later, with their latest typing."""
    seat.wait(DAY)
    typed = 0
    for message in (message for take in reversed(takes) for message in seat.play(take)):
        yield
        if seat.alarmed or (typed := typed + message.size) >= ATTACK:
            break
    missed.append(not seat.alarmed)


def main(path, half, models):
    table = recordings.read([path], "keys").table
    people = [list(takes_of("keys", rows)) for _, rows in list(table.groupby("subject"))[half::2]]
    core, keys, each, fresh = Core(models=models), Counter(), [Counter() for _ in people], {}
    seats = [Seat(core, core.add_device(f"seat-{number}")) for number in range(len(people))]
    together(core, [owner(seat, own, keys, its, fresh) for seat, own, its in zip(seats, people, each, strict=True)])

    alarms, counts = sum(each, Counter()), sorted(its.total() for its in each)
    for age in AGES:
        print(
            f"{age}: {alarms[age]} false alarms in {keys[age]:.0f} keys, {1e4 * alarms[age] / keys[age]:.2f} per 10,000"
        )
    print(f"{counts.count(0)} of {len(counts)} owners had no alarm; the worst served had {counts[-3:]}")
    for name, profiles in {"fresh": [fresh[seat] for seat in seats], "used": seats}.items():
        missed = []
        pairs = ((seat, people[at - step]) for at, seat in enumerate(profiles) for step in range(1, 1 + IMPOSTORS))
        together(core, [impostor(seat.fork(), other, missed) for seat, other in pairs])
        print(f"{name} profiles miss {sum(missed)} of {len(missed)} impostors, {np.mean(missed):.1%}", flush=True)


if __name__ == "__main__":
    folder = {"keys": Path(sys.argv[3])} if sys.argv[3:] else None
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1, Models(folder))
