"""The pointer: use is cut into hops, each hop's moments are pooled into an embedding, and pooled hops are compared."""

from stillyou.verifiers.model import SHIPPED, Model
from stillyou.verifiers.pointer.signal import PointerSignal
from stillyou.verifiers.pointer.verifier import PointerVerifier

__all__ = ["PointerSignal", "PointerVerifier", "load"]


def load(model: Model | None = None) -> PointerVerifier:
    return PointerVerifier(PointerSignal(model or Model.load(SHIPPED / "pointer")))
