"""Judging on a guard's own device: the copy of the profile that it takes away, and the reports that it brings back."""

import hashlib
from collections.abc import Collection

import msgspec

from stillyou.decision.device import Device
from stillyou.decision.policy import Policy, Sensitivity
from stillyou.decision.records import Template
from stillyou.messages.check_in import CheckIn, Confirmation
from stillyou.messages.duration import Duration
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.signals import SIGNALS


class Copy(msgspec.Struct, frozen=True):
    """What it takes to judge one device. It holds no PIN, signature or other credential."""

    templates: tuple[Template, ...] = ()
    models: dict[str, str] = {}  # the id of each signal's current one
    sensitivity: Sensitivity = Policy().sensitivity
    answer_within: float = float(Policy().answer_within)
    max_owner_pause: float = float(Policy().max_owner_pause)
    tag: str | None = None  # changes with the rest

    @property
    def policy(self) -> Policy:
        within, pause = Duration(self.answer_within), Duration(self.max_owner_pause)
        return Policy(sensitivity=self.sensitivity, answer_within=within, max_owner_pause=pause)


def copy_for(device: Device, signals: Collection[str]) -> Copy:
    user, policy = device.user, device.policy
    guards = [template for signal in signals for template in user.guards(signal)]
    copy = Copy(
        tuple(msgspec.structs.replace(template, traits=()) for template in guards),
        {signal: user.models.current(signal).model.id for signal in signals if signal in SIGNALS},
        policy.sensitivity,
        float(policy.answer_within),
        float(policy.max_owner_pause),
    )
    return msgspec.structs.replace(copy, tag=hashlib.sha256(msgspec.msgpack.encode(copy)).hexdigest()[:32])


def check_in(device: Device, message: CheckIn, now: float) -> Confirmation:
    """Reports become events, and change nothing else. One that says `cleared` is dropped while an alarm is open."""
    record = device.record
    if record.kind != "guard":
        raise BadMessage("not_a_guard", "only a device registered as a guard may check in")
    for report in message.reports:
        if report.id not in record.reported and not (report.type == "cleared" and record.challenge):
            when = min(max(report.time.timestamp(), 0.0), now)
            who = {"method": report.method, "by": report.by}
            device.emit(report.type, when, report.reason, report.detail, reported=True, **who)
    if message.reports:  # a guard repeats these until they are confirmed, and only then goes on to later ones
        record.reported = tuple(report.id for report in message.reports)
    copy = copy_for(device, message.signals) if message.signals else None
    news = msgspec.msgpack.encode(copy) if copy and copy.tag != message.copy else None
    return Confirmation(message.mark, device.state(), news)
