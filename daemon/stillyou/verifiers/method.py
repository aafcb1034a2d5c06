"""The ways to answer a challenge: samples -> a credential to store -> the outcome of an answer."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol, get_args

ScoredMethod = Literal["pin", "signature", "grip"]  # judged by their manner, so each has a verifier too
MethodName = Literal["passkey", ScoredMethod]
METHODS: tuple[MethodName, ...] = get_args(MethodName)
SITE_NEEDED = 3  # other users with a grip credential, before a grip can be checked


class Outcome(NamedTuple):
    result: Literal["passed", "odd", "wrong", "repeated"]  # odd: the right PIN in an odd manner
    credential: bytes  # to store from now on: it follows passed answers, and remembers earlier samples


class Method(Protocol):
    samples_needed: int

    def set_up(self, samples: Sequence[dict[str, Any]]) -> bytes:
        """A versioned msgpack credential. `BadMessage` says what is wrong with the samples."""

    def check(self, credential: bytes, sample: dict[str, Any], site: Sequence[bytes] = ()) -> Outcome:
        """Pure and thread-safe; `BadMessage` for an unusable sample. `site` is other users' credentials, for grip."""


@cache
def method(kind: str) -> Method:
    """One of `METHODS`. Without the grip extra, "grip" raises `BadMessage("unavailable")`."""
    if kind not in METHODS:
        raise ValueError(f"unknown method {kind!r}; choose from {', '.join(METHODS)}")
    shipped: Method = import_module(f"{__package__}.{kind}").method()
    return shipped
