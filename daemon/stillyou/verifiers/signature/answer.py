"""A signature as an answer: the references follow the owner, and a copy of an earlier one fails."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from msgspec import Struct, msgpack

from stillyou.messages.samples import Signature
from stillyou.messages.wire import BadMessage, Payload, decode
from stillyou.verifiers.answers import SAMPLES_NEEDED, Array, Seen, for_set_up, pack, read_credential, unpack
from stillyou.verifiers.method import Outcome
from stillyou.verifiers.signature.match import SignatureVerifier, distances, profile_of, terms
from stillyou.verifiers.signature.trace import Trace, instants, resampled

KEPT = 8  # references; a passed answer takes the place of the oldest
FINGERPRINT_POINTS = 32
UNLIKE = -10  # a score against the other samples of a set-up, which only a different signature falls under
SAME_WITHIN = 0.03  # of the signature's size


class Credential(Struct, frozen=True):
    version: Literal[1]
    references: list[tuple[bytes, float]]  # a trace's points and duration
    seen: Seen


def _credential(references: Sequence[Trace], seen: Seen) -> bytes:
    return msgpack.encode(Credential(1, [(pack(trace.points), trace.duration_ms) for trace in references], seen))


def _whitened(points: Array) -> Array:
    return np.linalg.svd(points - points.mean(0), full_matrices=False).U


def fingerprint(sample: Payload) -> Array:
    """The shape by time, which outlasts resampling, and by point, which outlasts new times; without size or slant."""
    times, points = instants(decode(sample, Signature))
    steps = times, np.arange(len(times), dtype=float)
    return np.array([_whitened(resampled(points[:, :2], at, FINGERPRINT_POINTS)) for at in steps])


def differences(new: Array, earlier: Array) -> Array:
    """What is left of each earlier shape, under the affine map that fits the new one best."""
    shared = ((earlier.swapaxes(-1, -2) @ new) ** 2).mean(-1).sum(-1)
    left: Array = np.sqrt(np.maximum(1 - shared, 0)).min(-1)
    return left


def copies(new: Array, earlier: Array) -> bool:
    return bool(differences(new, earlier).min() < SAME_WITHIN)


def following(trace: Trace, references: Sequence[Trace]) -> list[Trace]:
    return [*references, trace][-KEPT:]


class SignatureMethod:
    samples_needed = SAMPLES_NEEDED

    def __init__(self, verifier: SignatureVerifier) -> None:
        self.verifier = verifier

    def set_up(self, samples: Sequence[dict[str, Any]]) -> bytes:
        traces = for_set_up(Trace.read, samples)[-KEPT:]
        seen, measure = Seen.of([fingerprint(sample) for sample in samples], copies), cache(distances)
        scores = [
            self.verifier.weigh(terms(profile_of([t for t in traces if t is not trace], measure), trace, measure))
            for trace in traces
        ]
        if min(scores) < UNLIKE:
            number = len(samples) - len(traces) + scores.index(min(scores)) + 1
            raise BadMessage("mismatch", f"sample {number} is too unlike the others; sign the same way each time")
        return _credential(traces, seen)

    def check(self, credential: bytes, sample: dict[str, Any], site: Sequence[bytes] = ()) -> Outcome:
        trace, stored = Trace.read(sample), read_credential(credential, Credential)
        mark = fingerprint(sample)
        if copies(mark, stored.seen.rows(mark)):
            return Outcome("repeated", credential)
        references = [Trace(unpack(points, 3), duration) for points, duration in stored.references]
        if self.verifier.score(self.verifier.enroll(references), [trace])[0] >= 0:
            return Outcome("passed", _credential(following(trace, references), stored.seen.adding(mark)))
        return Outcome("wrong", _credential(references, stored.seen.adding(mark)))
