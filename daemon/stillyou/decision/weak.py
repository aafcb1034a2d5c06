"""What a weak signal may do. It needs minutes to tell people apart, and takes another mouse for another person.

So it can take trust away, but gives none: its hops witness nothing, and never count as `last_evidence`.
"""

from stillyou.decision.batch import Heard
from stillyou.decision.device import Device
from stillyou.decision.evidence import SUSPICIOUS
from stillyou.decision.templates import DAY
from stillyou.verifiers.signals import SIGNALS

YIELDS_FOR = 60.0  # seconds after a hop that another signal did not suspect
ALARMS_A_DAY = 2  # of its own
SUPPORTING = 0.8  # a doubt that alarms under no preset, but still adds to another signal's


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
