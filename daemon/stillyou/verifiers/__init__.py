"""Each signal and each way to answer: samples -> features -> profile -> score. No I/O but loading a model."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from stillyou.messages.wire import Payload
from stillyou.verifiers.method import ScoredMethod
from stillyou.verifiers.signals import SIGNALS

KINDS = (*SIGNALS, *get_args(ScoredMethod))


class Verifier(Protocol):
    def encode(self, samples: Sequence[Payload]) -> list[Any]:
        """One item of features for each sample."""

    def enroll(self, features: Sequence[Any]) -> Any:
        """A profile of the person who made these."""

    def score(self, profile: Any, features: Sequence[Any]) -> NDArray[np.floating[Any]]:
        """Higher is more alike, on one scale for everyone; NaN for a sample that cannot be used."""


@cache
def verifier(kind: str) -> Verifier:
    """The shipped verifier for a signal, such as "keys", or for a way to answer, such as "pin"."""
    if kind not in KINDS:
        raise ValueError(f"unknown verifier {kind!r}; choose from {', '.join(KINDS)}")
    shipped: Verifier = import_module(f"{__name__}.{kind}").load()
    return shipped
