"""The engine itself under each preset: how often it bothers owners, and how soon it stops someone else."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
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
from stillyou.lab.evaluation.samples import halves
from stillyou.lab.playback import DAY, Message, Seat, Take, takes
from stillyou.lab.progress import Track
from stillyou.messages.motion import Motion
from stillyou.messages.wire import BadMessage, decode
from stillyou.verifiers.motion.context import WALKING
from stillyou.verifiers.signal import Signal

ENROLMENT_KEYS, FEWEST_KEYS = 1500, 1200
IMPOSTORS = 10  # for each owner
PAUSES = (2.0, 60.0, DAY)  # before the next person, owner or impostor, sits down
TOGETHER = 50  # owners whose devices are judged in one batch


class Units(NamedTuple):
    per: str
    amount: float  # of keys or seconds in `per`
    delay: str
    patience: float  # an impostor who lasts longer is missed


UNITS = {"keys": Units("10,000 keys", 10_000, "keys", 500), "motion": Units("hour", 3600, "s of walking", 30)}


class Owner(NamedTuple):
    name: str
    enrolment: list[Take]
    later: list[Take]
    attack: Take | None  # its sizes are the keys, or the seconds of walking, that count towards a delay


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
    """None for a typist with too few keys to enrol and then go on."""
    first, rest = halves(rows) if kind == "motion" else _first_keys(rows)
    if kind == "keys" and (len(first) < FEWEST_KEYS or len(rest) < UNITS[kind].patience):
        return None
    enrolment, later = list(takes(kind, first)), list(takes(kind, rest))
    return Owner(name, enrolment, later, _attack(later, signal)) if enrolment and later else None


def _first_keys(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The first days enrol, up to 1,500 keys, and the other days follow. A single day is cut at 1,500 keys."""
    day = pd.factorize(rows["day"])[0]
    if not day[-1]:
        return rows.iloc[:ENROLMENT_KEYS], rows.iloc[ENROLMENT_KEYS:]
    last = min(day[min(FEWEST_KEYS, len(day)) - 1], day[-1] - 1)
    return rows[day <= last].iloc[:ENROLMENT_KEYS], rows[day > last]


def _attack(later: list[Take], signal: Signal) -> Take | None:
    """The start of the later recordings, run together. For motion, the start of the walking in them."""
    kind, messages, total = later[0].kind, [], 0.0
    for take in later:
        for message in take.messages if kind == "keys" else _walking(take, signal):
            messages.append(message)
            if (total := total + message.size) >= UNITS[kind].patience:
                return take._replace(messages=messages)
    return None


def _walking(take: Take, signal: Signal) -> Iterator[Message]:
    """From the first window of walking on. A second counts if it is in such a window."""
    cutter, walked = signal.cutter(), np.zeros(len(take.messages), bool)
    for at, message in enumerate(take.messages):
        with suppress(BadMessage):
            signal.assess(hops := cutter.cut(decode(message.data, Motion)))
            if any(hop.context.startswith(WALKING) for hop in hops):
                walked[max(0, at - 3) : at + 1] = True
    for at in range(walked.argmax() if walked.any() else len(walked), len(walked)):
        yield take.messages[at]._replace(size=take.messages[at].size * walked[at])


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
                    seat.log_in()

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
    for course in courses if kind == "motion" else ():
        course.seat.teach()  # so that all of the first recording may be learned, stairs included
    _together(engine, [course.live(owners[course.number].enrolment, 0) for course in courses])
    courses = [course for course in courses if course.seat.device.user.enrolled]
    scripts = []
    for course in courses:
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
    units, names = UNITS[kind], [owner.name for owner in owners]
    presets = [_preset(preset, its, names, units) for preset, its in courses.items()]
    return Alarms(units.per, units.delay, units.patience, presets)


def _preset(sensitivity: str, courses: list[_Course], names: list[str], units: Units) -> Preset:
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
        rate(alarms, [course.judged / units.amount for course in courses]),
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
