"""What can be done to a user. The library, the commands and the API all come here."""

from collections.abc import Sequence

from stillyou.decision.device import Device
from stillyou.decision.profiles import User


def reset(user: User, devices: Sequence[Device], now: float, by: str, first_device: str | None = None) -> None:
    """Forget a profile. It is enrolled anew on `first_device`, or else on the oldest of all the user's `devices`."""
    user.record.founder, user.record.failures = first_device or next((device.name for device in devices), None), 0
    user.record.bequest = []
    user.set_templates(dict.fromkeys(user.templates, ()))
    for device in devices:
        device.clean_slate(now)
        device.record.unjudged, device.record.rejections, device.record.last_evidence = {}, [], None
        device.move("reset", now, "reset", "the profile was reset, and is enrolled anew", method="reset", by=by)


def set_method(user: User, method: str, credential: bytes | None) -> None:
    """Set, replace or remove a way to answer challenges. Failures with the old one no longer count."""
    user.record.methods.pop(method, None)
    user.record.failures = 0
    if credential:
        user.record.methods[method] = credential
