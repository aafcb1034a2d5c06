"""Typing by a program: an injection device, or the owner's own dictation. Only the owner can say which."""

from stillyou.decision import alarms, unjudged
from stillyou.decision.batch import Heard
from stillyou.decision.device import Device
from stillyou.decision.records import Rejection, Sitting
from stillyou.verifiers.signal import MACHINE

TOLERATED = 175  # keys: more than a password manager types
FORGIVEN = 1.0  # keys a second
ANSWER_WITHIN = 300.0  # an owner who takes longer was not there when the machine typed
SITTING_PAUSE, LONGEST_SITTING = 1800.0, 12 * 3600.0

ALARM = "machine_typing", "a program or device is typing at machine speed"


def count(heard: Heard) -> None:
    device, now, record = heard.device, heard.now, heard.device.record
    if record.state == "enrolling":  # there is nobody to challenge yet
        unjudged.count(heard, MACHINE)
    elif prolong_excuse(device, now):
        unjudged.show(heard, MACHINE)
    else:
        keys, when = record.machine_keys
        keys = max(0.0, keys - FORGIVEN * max(0.0, now - when)) + heard.hop.size
        record.machine_keys = keys, now
        if keys >= TOLERATED and record.challenge:
            alarms.press(device, now, 1.0, *ALARM)
        elif keys >= TOLERATED:
            record.doubts[heard.signal] = device.threshold, now
            alarms.challenge(device, now, (), *ALARM)


def excuse(device: Device, answered: Rejection, now: float, by: str) -> None:
    """An owner who answers an alarm about machine typing at once is not asked again in that sitting."""
    if answered.by_machine and now - answered.time <= ANSWER_WITHIN:
        device.record.machine_excused = Sitting(by, now, now + SITTING_PAUSE)


def prolong_excuse(device: Device, now: float) -> bool:
    sitting = device.record.machine_excused
    return sitting is not None and sitting.goes_on(now, SITTING_PAUSE, LONGEST_SITTING)
