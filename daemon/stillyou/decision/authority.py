"""What only a verified owner or the operator can do: clear, pause and reset."""

from stillyou.decision import learning
from stillyou.decision.device import Device
from stillyou.decision.states import Trigger
from stillyou.messages.wire import BadMessage

JUST_VERIFIED = 120.0  # seconds in which an owner may ask for a pause


def verify(device: Device, now: float, method: str, by: str, learn: bool, trigger: Trigger = "verify") -> None:
    """The owner was verified just now, by `method`, and `by` vouches for it."""
    record, user = device.record, device.user
    device.clean_slate(now)
    record.verified_at, record.may_pause_until = now, now + JUST_VERIFIED if learn else 0.0
    if learn and record.state != "paused":
        learning.open_lesson(device, method, now)
    if user.record.failures and (learn or method in ("operator", "system")):  # a password alone earns no more guesses
        user.record.failures, user.changed = 0, True
    device.move(trigger, now, "verified", f"the owner was verified ({method})", method=method, by=by)


def pause(device: Device, now: float, seconds: float, by: str) -> None:
    """Stop scoring and learning for a time; zero seconds ends a pause."""
    record = device.record
    device.allow("pause" if seconds else "resume")
    device.clean_slate(now)
    if not seconds:
        device.move("resume", now, "pause_ended", "the pause was ended", by=by)
        return
    if record.state != "paused":
        record.before_pause = record.state
    record.paused_until = now + seconds
    device.move("pause", now, "requested", f"paused for {seconds / 60:.3g} minutes", by=by)


def pause_for_owner(device: Device, now: float, seconds: float) -> None:
    if seconds > device.policy.max_owner_pause:
        raise BadMessage("too_long", f"an owner may pause for {device.policy.max_owner_pause / 60:g} minutes at most")
    if seconds and now > device.record.may_pause_until:
        raise BadMessage("not_verified", "only an owner who was verified just now may pause")
    pause(device, now, seconds, "owner")


def reset(device: Device, now: float, by: str) -> None:
    """One device's part in resetting its user."""
    for template in list(device.templates):
        learning.remove(device, template.id)
    device.clean_slate(now)
    record = device.record
    record.unscorable, record.unscored, record.last_evidence = None, 0, None
    device.move("reset", now, "reset", "the profile was reset, and is enrolled anew", method="reset", by=by)
