"""Continuous authentication: a login proves who sat down, and stillyou keeps asking whether it is still them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stillyou.messages.duration import Duration
from stillyou.messages.events import Event
from stillyou.messages.wire import BadMessage

if TYPE_CHECKING:
    from stillyou.decision.engine import Engine
    from stillyou.decision.policy import Policy
    from stillyou.verifiers import verifier

__all__ = ["BadMessage", "Duration", "Engine", "Event", "Policy", "verifier"]

_ON_FIRST_USE = {"Engine": "decision.engine", "Policy": "decision.policy", "verifier": "verifiers"}


def __getattr__(name: str) -> Any:
    """These bring numpy and onnxruntime, which a client or the desktop's helper has no use for."""
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'stillyou' has no attribute {name!r}")
    return getattr(import_module(f"stillyou.{_ON_FIRST_USE[name]}"), name)
