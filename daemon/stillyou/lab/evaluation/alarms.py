"""The engine itself under each preset: how often it bothers owners, and how soon it stops someone else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray

from stillyou.decision.core import Core
from stillyou.decision.models import Models
from stillyou.decision.policy import THRESHOLDS, Policy
from stillyou.decision.rates import Estimate, rate, resamples
from stillyou.lab.evaluation.errors import FEWEST_FOR_INTERVALS, LISTED, Share, worst
from stillyou.lab.playback import DAY, Seat, Take, hops, takes
from stillyou.lab.progress import Track
from stillyou.lab.signals import STUDIES, Study
from stillyou.verifiers.signal import Signal

IMPOSTORS = 10  # for each owner
PAUSES = (2.0, 60.0, DAY)  # before the next person, owner or impostor, sits down
TOGETHER = 50  # owners whose devices are judged in one batch


class Owner(NamedTuple):
    name: str
    enrolment: list[Take]
    later: list[Take]
    attack: Take | None  # its sizes are what counts towards a delay


class Preset(Struct):
    """The median delay is None if half of the impostors were missed."""

    sensitivity: str
    owners: int
    false_alarms: int
    false_alarm_rate: Estimate | None
    owners_bothered: int
    attacks: int
    median_delay: Estimate | None
    missed_pct: Estimate | None
    worst_served: list[Share]  # alarms, of so many keys or seconds
    never_caught: list[Share]  # attacks missed, of those that this person made


class Alarms(Struct):
    per: str
    delay_unit: str
    patience: float
    presets: list[Preset]


def owner(kind: str, name: str, rows: pd.DataFrame, signal: Signal) -> Owner | None:
    """None for someone with too little input to enrol and then go on."""
    if not (parts := STUDIES[kind].parted(rows)):
        return None
    enrolment, later = (list(takes(kind, part)) for part in parts)
    return Owner(name, enrolment, later, _attack(STUDIES[kind], later, signal)) if enrolment and later else None


def _attack(study: Study, later: list[Take], signal: Signal) -> Take | None:
    """The later recordings run together, each from its first message that counts."""
    messages, total = [], 0.0
    for take in later:
        counts = study.attacking(hops(take, signal), len(take.messages))
        for message, counted in dropwhile(lambda pair: not pair[1], zip(take.messages, counts, strict=True)):
            messages.append(message._replace(size=message.size * counted))
            if (total := total + messages[-1].size) >= study.patience:
                return take._replace(messages=messages)
    return None


@dataclass
class _Course:
    """What became of one owner's device."""

    number: int
    seat: Seat
    alarms: int = 0
    judged: float = 0.0  # keys or seconds since enrolment
    delays: dict[int, float] = field(default_factory=dict)  # by impostor

    def live(self, recordings: list[Take], first_pause: float) -> Iterator[None]:
        """The owner passes each challenge at once."""
        seat = self.seat
        for number, take in enumerate(recordings):
            seat.wait(take.pause if number else first_pause)
            for message in seat.play(take):
                self.judged += message.size * (seat.device.record.state != "enrolling")
                yield
                if seat.alarmed:
                    self.alarms += 1
                    seat.log_in(learn=True)

    def attacked(self, seat: Seat, rival: int, take: Take, pause: float) -> Iterator[None]:
        seat.wait(pause)
        played, self.delays[rival] = 0.0, np.inf
        for message in seat.play(take):
            played += message.size
            yield
            if seat.alarmed:
                self.delays[rival] = played
                return


def _together(engine: Core, scripts: list[Iterator[None]]) -> None:
    """Each script sends a message and yields, so that the engine decides for all devices at once."""
    while scripts := [script for script in scripts if next(script, True) is None]:
        engine.decide()


def _run(kind: str, engine: Core, owners: Sequence[Owner], numbers: range) -> list[_Course]:
    courses = [_Course(number, Seat(engine, engine.add_device(f"seat-{number}"))) for number in numbers]
    for course in courses if STUDIES[kind].taught else ():
        course.seat.teach()
    _together(engine, [course.live(owners[course.number].enrolment, 0) for course in courses])
    courses = [course for course in courses if course.seat.device.user.enrolled]
    scripts = []
    for course in courses:
        course.seat.device.record.teaching = None  # or it would go on with whoever comes next
        others = ((course.number + step) % len(owners) for step in range(1, len(owners)))
        attacks = ((rival, take) for rival in others if (take := owners[rival].attack))
        for step, (rival, take) in zip(range(1, IMPOSTORS + 1), attacks, strict=False):
            scripts.append(course.attacked(course.seat.fork(), rival, take, PAUSES[(course.number + step) % 3]))
        scripts.append(course.live(owners[course.number].later, PAUSES[course.number % 3]))
    _together(engine, scripts)
    return courses


def measure(kind: str, owners: Sequence[Owner], models: Models, track: Track) -> Alarms | None:
    """None if nobody's recordings were enough to enrol."""
    everyone = range(len(owners))
    batches = [(preset, everyone[at : at + TOGETHER]) for preset in THRESHOLDS for at in everyone[::TOGETHER]]
    courses: dict[str, list[_Course]] = {preset: [] for preset in THRESHOLDS}
    for preset, numbers in track(batches, f"Running the engine on {kind}"):
        courses[preset] += _run(kind, Core(Policy(sensitivity=preset), models), owners, numbers)
    if not all(courses.values()):
        return None
    study, names = STUDIES[kind], [owner.name for owner in owners]
    presets = [_preset(preset, its, names, study) for preset, its in courses.items()]
    return Alarms(study.per, study.delay_unit, study.patience, presets)


def _preset(sensitivity: str, courses: list[_Course], names: list[str], study: Study) -> Preset:
    alarms, attacks = [course.alarms for course in courses], [len(course.delays) for course in courses]
    delays = np.array([delay for course in courses for delay in course.delays.values()])
    rivals = np.array([rival for course in courses for rival in course.delays], np.intp)
    victims = np.repeat(range(len(courses)), attacks)
    missed = rate(np.bincount(victims, np.isinf(delays), len(courses)), attacks)
    bothered = [Share(names[course.number], course.alarms, round(course.judged)) for course in courses if course.alarms]
    return Preset(
        sensitivity,
        len(courses),
        sum(alarms),
        rate(alarms, [course.judged / study.per_amount for course in courses]),
        len(bothered),
        len(delays),
        _median(delays, victims, len(courses)),
        missed and Estimate.of(*(min(100, 100 * share) for share in msgspec.structs.astuple(missed))),
        sorted(bothered, key=lambda share: -share.wrong / max(share.of, 1))[:LISTED],
        worst(names, rivals, np.isinf(delays)),
    )


def _median(delays: NDArray[Any], victims: NDArray[Any], owners: int) -> Estimate | None:
    if not len(delays) or np.isinf(median := np.median(delays)):
        return None
    medians = [np.median(delays.repeat(drawn[victims])) for drawn in resamples(owners) if drawn[victims].any()]
    low, high = np.quantile(medians, [0.025, 0.975], method="nearest")
    return Estimate.of(median, low, high) if owners >= FEWEST_FOR_INTERVALS and high < np.inf else Estimate.of(median)
