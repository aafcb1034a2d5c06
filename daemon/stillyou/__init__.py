"""Continuous authentication: a login proves who sat down, and stillyou keeps asking whether it is still them."""

from stillyou.decision.engine import Engine
from stillyou.decision.policy import Policy
from stillyou.messages.duration import Duration
from stillyou.messages.events import Event
from stillyou.messages.wire import BadMessage
from stillyou.verifiers import verifier

__all__ = ["BadMessage", "Duration", "Engine", "Event", "Policy", "verifier"]
