"""What became of each message. Every one is counted, and a loss is reported to its device and in the log."""

import logging
import time
from collections.abc import Callable, Sequence

from stillyou.decision.device import Device
from stillyou.messages.check_in import Confirmation
from stillyou.messages.events import Event
from stillyou.messages.wire import BadMessage
from stillyou.service import logs
from stillyou.service.errors import StoreError
from stillyou.service.metrics import Metrics
from stillyou.service.scoring.inbox import OVERLOADED, Allowance, Envelope

log = logging.getLogger(__name__)

FAILED = BadMessage("internal", "the daemon could not handle the message; its log says why")
LOGGED = (5, 1 / 60)  # of each kind of loss: at once, and then in a second


class Outcomes:
    """`listeners` hear what was refused: (device, kind, why)."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self.listeners: list[Callable[[str, str, BadMessage], None]] = []
        self.confirm: Callable[[str, Confirmation], None] = lambda *_: None  # tells a guard that it was heard
        self.overload = logs.Trouble(log, "the load can be scored again")
        self._errors, self._gaps = Allowance(*LOGGED), Allowance(*LOGGED)

    def count(self, envelope: Envelope, refusal: BadMessage | None = None) -> None:
        if refusal is OVERLOADED:
            self.overload.begin("more input arrives than can be scored; shedding that of the busiest devices")
        if not envelope.action:
            self._metrics.count_message(envelope.kind, refusal)
            self._tell(envelope, refusal)

    def refuse(self, envelope: Envelope, refusal: BadMessage) -> None:
        self.count(envelope, refusal)
        reply(envelope, refusal)

    def error(self, device: str, error: BaseException) -> BadMessage:
        """Note a failure of ours, and return what to tell the device."""
        self._metrics.failures.inc()
        if self._errors.spend(1, time.monotonic()):
            if isinstance(error, StoreError):
                log.error("%s: a message could not be handled: %s", device, error)
            else:
                logs.unexpected(log, f"{device}: a message could not be handled", error)
        return FAILED

    def gap(self, device: Device, envelope: Envelope, missed: int) -> None:
        self._metrics.missed.inc(missed)
        device.tally["missed"] += missed
        self._tell(envelope, BadMessage("gap", f"{missed} earlier messages were not scored, or never arrived"))
        if self._gaps.spend(1, time.monotonic()):
            log.warning("%s: a gap of %d messages in its input", device.name, missed)

    def _tell(self, envelope: Envelope, why: BadMessage | None) -> None:
        if why:
            for listener in self.listeners:
                listener(envelope.device, envelope.kind, why)


def reply(envelope: Envelope, fate: Sequence[Event] | BadMessage) -> None:
    if envelope.reply and not envelope.reply.done():
        envelope.reply.set_result(fate if isinstance(fate, BadMessage) else list(fate))
