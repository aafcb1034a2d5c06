"""Pen grip: a photo of the writing hand. Its accuracy on real grips is unmeasured."""

from stillyou.messages.wire import BadMessage

try:
    from stillyou.verifiers.grip.answer import GripMethod
    from stillyou.verifiers.grip.fusion import GripVerifier
except ModuleNotFoundError as missing:
    raise BadMessage("unavailable", f"pen grip needs {missing.name}: pip install '.[grip]'") from None


def load() -> GripVerifier:
    return GripVerifier()


def method() -> GripMethod:
    return GripMethod()
