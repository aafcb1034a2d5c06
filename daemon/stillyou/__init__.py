"""Continuous authentication: a login proves who sat down, and stillyou keeps asking whether it is still them."""

from importlib import import_module
from typing import TYPE_CHECKING

from stillyou.messages.duration import Duration
from stillyou.messages.events import Event
from stillyou.messages.wire import BadMessage

__all__ = ["BadMessage", "Duration", "Engine", "Event", "Policy", "verifier"]

if TYPE_CHECKING:
    from stillyou.decision.engine import Engine
    from stillyou.decision.policy import Policy
    from stillyou.verifiers import verifier
else:
    _ON_FIRST_USE = {"Engine": "decision.engine", "Policy": "decision.policy", "verifier": "verifiers"}

    def __getattr__(name: str) -> object:
        """So that a client, or a site's server, loads neither numpy nor the models."""
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'stillyou' has no attribute {name!r}")
        return getattr(import_module(f"stillyou.{_ON_FIRST_USE[name]}"), name)
