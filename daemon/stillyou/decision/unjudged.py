"""Input that cannot be judged shows in the state at once, and is reported when it goes on."""

from stillyou.decision.batch import Heard
from stillyou.decision.device import Device
from stillyou.decision.records import Unjudged
from stillyou.verifiers.signal import MACHINE, UNSCORABLE
from stillyou.verifiers.signals import SIGNALS

REFUSALS = 60  # messages

WHY = UNSCORABLE | {
    MACHINE: "a program or device is typing",
    "no_template": "this kind of input is not enrolled; teach it",
    "not_first_device": "enrolment is open only on the user's first device, or by teaching",
    "model_missing": "a model that the profile needs is missing, or the hops lack its embeddings",
    "refused": "the device's input is refused, again and again; out/error says why",
    "scoring_failed": "scoring this input failed; the daemon's log says why",
}


def show(heard: Heard, why: str) -> None:
    heard.device.record.unjudged.setdefault(heard.signal, Unjudged()).why = why


def count(heard: Heard, why: str) -> None:
    """Each signal has its own count, so that good typing hides no broken sensor."""
    show(heard, why)
    _add(heard.device, heard.signal, why, heard.hop.size, heard.now)


def count_refusal(device: Device, signal: str, now: float) -> None:
    """A stray bad message changes nothing that shows. A device that sends little else is reported."""
    unjudged, limit = device.record.unjudged.setdefault(signal, Unjudged()), SIGNALS[signal].report_after
    if unjudged.amount + (size := limit // REFUSALS) >= limit:
        unjudged.why = "refused"
    _add(device, signal, "refused", size, now)


def _add(device: Device, signal: str, why: str, size: int, now: float) -> None:
    unjudged, limit = device.record.unjudged[signal], SIGNALS[signal].report_after
    unjudged.amount = min(unjudged.amount + size, limit)
    if unjudged.amount == limit and not unjudged.reported:
        unjudged.reported = True
        device.emit("silent", now, why, WHY[why])


def discount(heard: Heard) -> None:
    """Judged input makes up for as much unjudged, and no more: one good hop must not hide many bad ones."""
    if unjudged := heard.device.record.unjudged.get(heard.signal):
        unjudged.why, unjudged.amount = None, unjudged.amount - heard.hop.size
        if unjudged.amount <= 0:
            del heard.device.record.unjudged[heard.signal]
