"""From doubt to a challenge, and from a challenge to a lock."""

import math
from collections.abc import Collection
from typing import Any

from msgspec import UNSET, UnsetType

from stillyou.decision import evidence, learning, weak
from stillyou.decision.batch import Heard, Opinion
from stillyou.decision.device import Device
from stillyou.decision.policy import THRESHOLDS
from stillyou.decision.windows import mean_summary
from stillyou.verifiers.signals import SIGNALS

# A challenge ends in a lock before its time when the hops since the alarm, judged by themselves, are...
OVERWHELMING = 1.2  # this many times the threshold, and as many as their signal needs; or
PERSISTENT = 6.0  # over the threshold this often

INCIDENT_GAP = 900.0  # seconds: alarms that follow each other sooner, with no verification between, are one incident
LOWEST = min(THRESHOLDS.values())


def weigh(heard: Heard, opinion: Opinion, doubt: float, guards: bool) -> None:
    """Doubt never falls during a challenge, nor by a context that is too weak to guard."""
    device, signal, now = heard.device, heard.signal, heard.now
    record = device.record
    device.tally[signal] += heard.hop.size
    if guards and not SIGNALS[signal].weak:
        record.last_evidence = now
    if (guards and not record.challenge) or doubt > record.doubts.get(signal, (0.0, now))[0]:
        record.doubts[signal] = doubt, now
    fused = evidence.fuse(record.doubts)
    if doubt >= evidence.CALM or not weak.is_spare(heard):  # a site's check counts the calm hops of the timeline
        device.note_doubt(now, fused)
    if fused >= LOWEST:
        _count_incidents(device, now, fused)
    if not record.challenge:
        if fused >= device.threshold:
            doubters = [signal] if doubt >= device.threshold else evidence.doubters(record.doubts)
            weak.note_alarm(device, doubters, now)
            challenge(device, now, doubters, *evidence.mismatch(doubters), differences=_differences(opinion))
    elif doubt >= device.threshold:
        enough = opinion.window.hops >= SIGNALS[signal].fewest_to_lock
        overwhelming = enough and doubt >= OVERWHELMING * device.threshold
        press(device, now, PERSISTENT if overwhelming else heard.hop.weight, *evidence.mismatch([signal]))


def _count_incidents(device: Device, now: float, doubt: float) -> None:
    """For the report: how many incidents each sensitivity would have had."""
    for sensitivity, threshold in THRESHOLDS.items():
        if doubt >= threshold:
            if device.reached.get(sensitivity, -math.inf) <= max(now - INCIDENT_GAP, device.record.verified_at or 0.0):
                device.tally[incidents_at(sensitivity)] += 1
            device.reached[sensitivity] = now


def incidents_at(sensitivity: str) -> str:
    """The name of that count."""
    return f"incidents_{sensitivity}"


def challenge(device: Device, now: float, doubters: Collection[str], reason: str, detail: str, **extras: Any) -> None:
    """Raise an alarm. The rejected input of the `doubters` is kept for the owner to claim."""
    device.tally["alarms"] += 1
    device.record.teaching = None
    device.move("suspect", now, reason, detail, **extras)
    learning.keep_rejected(device, doubters, now)
    device.drop_hops()


def press(device: Device, now: float, weight: float, reason: str, detail: str) -> None:
    """Add to the evidence against whoever ignores a challenge."""
    if ignored := device.record.challenge:
        ignored.evidence += weight
        if ignored.evidence >= PERSISTENT:
            device.condemn(now, reason, f"{detail}, and went on during the challenge")


def _differences(opinion: Opinion) -> dict[str, tuple[float, float]] | UnsetType:
    """The owner's traits beside those of the doubtful hops."""
    if not opinion.template.traits or not (seen := mean_summary(opinion.window.summaries)):
        return UNSET
    traits = zip(opinion.model.traits, opinion.template.traits, seen, strict=False)
    return {trait: (float(f"{before:.2g}"), float(f"{after:.2g}")) for trait, before, after in traits}
