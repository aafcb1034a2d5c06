"""What a weak signal may do. It needs minutes to tell people apart, and takes another mouse for another person.

So it can take trust away, but gives none: its hops never count as `last_evidence`.
"""

from stillyou.decision.batch import Heard, Opinion
from stillyou.decision.device import Device
from stillyou.decision.evidence import SUSPICIOUS
from stillyou.decision.templates import DAY
from stillyou.verifiers.signal import WINDOW
from stillyou.verifiers.signals import SIGNALS

SITTING_PAUSE = 300.0  # between two hops
YIELDS_FOR = 60.0  # seconds after a hop that another signal did not suspect
ALARMS_A_DAY = 2  # of its own
SUPPORTING = 0.8  # a doubt that alarms under no preset, but still adds to another signal's


def witnesses(heard: Heard) -> list[str]:
    """The other signals that have just found the owner familiar."""
    times = heard.device.familiar_at.items()
    return [name for name, time in times if name != heard.signal and heard.now - time <= SIGNALS[name].witness_within]


def vouches(heard: Heard, opinion: Opinion) -> bool:
    """Whether a hop may witness another kind of input.

    A weak signal's may only for a user who has nothing better, and once its window is wholly of this sitting.
    """
    if not SIGNALS[heard.signal].weak:
        return opinion.familiar
    trail = heard.trail
    trail.sitting = trail.sitting + 1 if heard.now - trail.last <= SITTING_PAUSE else 1
    return opinion.familiar and trail.sitting >= WINDOW and not is_spare(heard)


def is_spare(heard: Heard) -> bool:
    """Whether the hop is a weak signal's, and another one guards the user."""
    return SIGNALS[heard.signal].weak and any(t.complete and t.signal != heard.signal for t in heard.device.user)


def bounded(heard: Heard, doubt: float) -> float:
    """No alarm of its own while another signal is calm, nor all day for a touchpad that they cannot claim."""
    if not SIGNALS[heard.signal].weak:
        return doubt
    alarms = heard.device.record.weak_alarms
    spent = len(alarms) == ALARMS_A_DAY and heard.now - alarms[0] < DAY
    others = (each for signal, each in heard.device.record.doubts.items() if signal != heard.signal)
    calm = any(its <= SUSPICIOUS and heard.now - when <= YIELDS_FOR for its, when in others)
    return min(doubt, SUPPORTING) if spent or calm else doubt


def note_alarm(device: Device, doubters: list[str], now: float) -> None:
    if all(SIGNALS[signal].weak for signal in doubters):
        device.record.weak_alarms = (*device.record.weak_alarms, now)[-ALARMS_A_DAY:]


def overrule(device: Device) -> None:
    """A strong signal has just known the owner, so what a weak one doubted was the owner's too, or is over."""
    for signal, (doubt, _) in list(device.record.doubts.items()):
        if SIGNALS[signal].weak and doubt > SUSPICIOUS:
            del device.record.doubts[signal]
            models = device.user.model_ids(signal)
            device.windows = {key: window for key, window in device.windows.items() if key[0] not in models}
            for trail in (trail for (name, _), trail in device.trails.items() if name == signal):
                trail.doubted.clear()
