"""Typing: TypeNet II. Keys are cut into hops, each hop is embedded once, and pooled hops are compared."""

from stillyou.verifiers.keys.signal import KeysSignal
from stillyou.verifiers.keys.verifier import KeysVerifier
from stillyou.verifiers.model import SHIPPED, Model

__all__ = ["KeysSignal", "KeysVerifier", "load"]


def load(model: Model | None = None) -> KeysVerifier:
    return KeysVerifier(KeysSignal(model or Model.load(SHIPPED / "keys")))
