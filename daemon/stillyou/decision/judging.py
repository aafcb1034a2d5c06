"""The last two stages: embed the hops of all devices in one batch, then decide on each."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from stillyou.decision import evidence, learning
from stillyou.decision.device import Device
from stillyou.decision.profiles import Gallery
from stillyou.decision.records import Template
from stillyou.decision.windows import Window
from stillyou.verifiers.signal import MACHINE, UNSCORABLE, Hop, Signal, Verdict

LOCK_AFTER = 6.0  # doubtful hops during a challenge
MACHINE_KEYS = 175  # more than a password manager types
MACHINE_KEYS_FORGIVEN = 1.0  # a second
REPORT_AFTER = 300  # keys, or motion hops, that could not be scored
BATCH = 256

WHY_UNSCORED = UNSCORABLE | {
    "no_template": "this kind of input is not enrolled; it is learned after a verification",
    "not_first_device": "enrolment is open only on the user's first device, or after a verification",
    "model_missing": "hops lack the embeddings of a model that the profile needs",
}


class Ready(NamedTuple):
    """A hop between the stages."""

    device: Device
    signal: str
    hop: Hop
    now: float


Opinion = tuple[Verdict, Gallery, Window]


def embed(ready: Sequence[Ready]) -> None:
    """Assess the hops that were cut here, and embed each once for each model that its user needs."""
    raw = [item for item in ready if item.hop.samples is not None]
    fresh: defaultdict[Signal, list[Hop]] = defaultdict(list)
    worthy: defaultdict[Signal, list[Hop]] = defaultdict(list)
    for device, signal, hop, _ in raw:
        fresh[device.user.wanted(signal)[0]].append(hop)
    for model, hops in _batches(fresh):
        model.assess(hops)
    for device, signal, hop, _ in raw:
        if hop.weight > 0:
            for model in device.user.wanted(signal):
                worthy[model].append(hop)
    for model, hops in _batches(worthy):
        for hop, embedding in zip(hops, model.embed(hops), strict=True):
            hop.embeddings[model.model.id] = embedding
    for item in raw:
        item.hop.samples = None


def _batches(hops: dict[Signal, list[Hop]]) -> Iterator[tuple[Signal, list[Hop]]]:
    for model, its in hops.items():
        for start in range(0, len(its), BATCH):
            yield model, its[start : start + BATCH]


def decide(ready: Sequence[Ready]) -> None:
    """Each round takes one hop of each device, so devices are judged together and a device's hops in order."""
    rounds: defaultdict[int, list[Ready]] = defaultdict(list)
    taken: dict[Device, int] = {}
    for item in ready:
        taken[item.device] = turn = taken.get(item.device, -1) + 1
        rounds[turn].append(item)
    for items in rounds.values():
        weighty = [item for item in items if _admit(*item)]
        for item, opinion in zip(weighty, _judge(weighty), strict=True):
            _act(item, opinion)


def _admit(device: Device, signal: str, hop: Hop, now: float) -> bool:
    """Put a hop that is evidence into its windows; account for one that is not."""
    record = device.record
    if record.state in ("locked", "paused"):
        return False
    _finish_enrolment(device, now)
    if MACHINE in hop.flags:
        _count_machine_keys(device, hop, now)
    elif hop.weight > 0:
        for model in device.user.wanted(signal):
            if (embedding := hop.embeddings.get(model.model.id)) is not None:
                device.window(model, hop.context).push(embedding, hop)
        return True
    elif why := next((flag for flag in hop.flags if flag in UNSCORABLE), None):
        _count_unscored(device, why, hop.size, now)
    return False


def _judge(items: Sequence[Ready]) -> list[Opinion | None]:
    """For each hop, the kindest verdict among the models that have templates for its context."""
    cases: defaultdict[Signal, list[tuple[int, Gallery, Window]]] = defaultdict(list)
    for index, (device, signal, hop, now) in enumerate(items):
        for gallery in device.user.galleries(signal, hop.context, now):
            if gallery.signal.model.id in hop.embeddings:
                cases[gallery.signal].append((index, gallery, device.window(gallery.signal, hop.context)))
    opinions: list[Opinion | None] = [None] * len(items)
    for model, its in cases.items():
        verdicts = model.judge([gallery.compiled for _, gallery, _ in its], [window.span for *_, window in its])
        for (index, gallery, window), verdict in zip(its, verdicts, strict=True):
            other = opinions[index]
            if verdict.doubt < (other[0].doubt if other else math.inf):
                opinions[index] = verdict, gallery, window
    return opinions


def _act(item: Ready, opinion: Opinion | None) -> None:
    device, signal, hop, now = item
    record = device.record
    model = device.user.wanted(signal)[0]
    current, guards = model.model.id, model.course(hop.context).guards
    if not guards and not device.user.enrolled:
        learning.keep_lesson_open(device, signal, now)
        return
    best, doubt = (opinion[1].templates[opinion[0].template], opinion[0].doubt) if opinion else (None, 0.0)
    learnable = current in hop.embeddings and not record.challenge
    if learnable and record.lesson and learning.Student(*item).attend(record.lesson, best, doubt):
        _note_learned(device, now)
    elif learnable and record.state == "enrolling" and device.user.record.founder == record.name:
        learning.Student(*item).enrol()
        _note_learned(device, now)
    elif opinion and best:
        _weigh(item, opinion, best, guards)
        if learnable and best.model != current and not record.challenge:
            learning.Student(*item).succeed(best, doubt)
    elif guards and (signal == "keys" or device.only_alerts or not record.last_evidence):  # all that could guard it
        why = "not_first_device" if record.state == "enrolling" else "no_template"
        lacking = any(wanted.model.id not in hop.embeddings for wanted in device.user.wanted(signal))
        _count_unscored(device, "model_missing" if lacking else why, hop.size, now)


def _weigh(item: Ready, opinion: Opinion, best: Template, guards: bool) -> None:
    (device, signal, hop, now), (verdict, gallery, window) = item, opinion
    record, doubt = device.record, verdict.doubt
    device.tally[signal] += hop.size
    window.calm = window.calm + 1 if doubt < evidence.CALM else 0
    window.unfollowed += 1
    if guards:
        record.last_evidence, record.unscored, record.unscorable = now, 0, None
    if (guards and not record.challenge) or doubt > record.doubts.get(signal, (0.0, now))[0]:
        record.doubts[signal] = doubt, now
    device.note_doubt(now, fused := evidence.fuse(record.doubts))
    if record.challenge:
        if doubt >= device.threshold:
            _press(device, signal, hop.weight, now)
    elif fused >= device.threshold:
        cause = signal if doubt >= device.threshold else "both"
        device.suspect(now, cause, window, differences=_differences(gallery.signal, best, window))
    elif verdict.familiar:
        learning.follow(device, gallery.signal, best, window)


def _differences(model: Signal, usual: Template, window: Window) -> dict[str, tuple[float, float]] | UnsetType:
    """The owner's traits beside those of the doubtful hops."""
    if not usual.traits or not (seen := window.summary(2)):
        return UNSET
    traits = zip(model.traits, usual.traits, seen, strict=False)
    return {trait: (float(f"{before:.2g}"), float(f"{after:.2g}")) for trait, before, after in traits}


def _press(device: Device, cause: str, weight: float, now: float) -> None:
    if challenge := device.record.challenge:
        challenge.evidence += weight
        if challenge.evidence >= LOCK_AFTER:
            reason, detail = evidence.REASONS[cause]
            device.condemn(now, reason, f"{detail}, and went on during the challenge")


def _note_learned(device: Device, now: float) -> None:
    device.record.unscored, device.record.unscorable = 0, None
    _finish_enrolment(device, now)


def _finish_enrolment(device: Device, now: float) -> None:
    """Once the user has a profile, from this device or another."""
    if device.record.state == "enrolling" and device.user.enrolled:
        device.move("enrol", now, "profile_ready", "the owner's profile is ready, and guards this device")


def _count_machine_keys(device: Device, hop: Hop, now: float) -> None:
    record = device.record
    count, when = record.machine_keys
    count = max(0.0, count - MACHINE_KEYS_FORGIVEN * max(0.0, now - when)) + hop.size
    record.machine_keys = count, now
    if record.state == "trusted" and count >= MACHINE_KEYS:
        record.doubts["keys"] = device.threshold, now
        device.suspect(now, "machine")
    elif count >= MACHINE_KEYS:
        _press(device, "machine", 1.0, now)


def _count_unscored(device: Device, why: str, size: int, now: float) -> None:
    """Say why in the state at once, and report a device that stays unscorable, once."""
    record = device.record
    record.unscorable = why
    record.unscored += size
    device.journal.touched[device] = None
    if record.unscored - size < REPORT_AFTER <= record.unscored:
        device.emit("silent", now, why, WHY_UNSCORED[why])
