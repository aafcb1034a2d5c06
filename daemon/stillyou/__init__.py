"""Continuous authentication: a login proves who sat down, and stillyou keeps asking whether it is still them."""

from stillyou.messages.wire import BadMessage
from stillyou.verifiers import verifier

__all__ = ["BadMessage", "verifier"]
