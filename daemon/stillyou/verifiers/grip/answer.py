"""A grip as an answer. The credential holds measurements and two small patches of skin detail, never a photo."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct, msgpack

from stillyou.messages.wire import BadMessage
from stillyou.verifiers.answers import SAMPLES_NEEDED, Array, Seen, for_set_up, pack, read_credential, unpack
from stillyou.verifiers.grip.features import PATCH, SLACK, Grip, grip
from stillyou.verifiers.grip.fusion import GripVerifier
from stillyou.verifiers.method import SITE_NEEDED, Outcome

KEPT = 5  # references; a passed answer takes the place of the oldest
SITE_USED = 10  # other users, at most, since each check fits on them afresh
SAME_WITHIN = 0.01


class Credential(Struct, frozen=True):
    version: Literal[1, 2]  # 1 measures from the direction of the arm, and 2 from that of the pen's tip
    references: list[tuple[bytes, bytes, bytes]]
    seen: Seen

    @property
    def grips(self) -> list[Grip]:
        side = PATCH + 2 * SLACK
        return [
            Grip(unpack(shape), unpack(patches, side, side), unpack(mark)) for shape, patches, mark in self.references
        ]


def _credential(grips: Sequence[Grip], seen: Seen, version: Literal[1, 2] = 2) -> bytes:
    return msgpack.encode(Credential(version, [(pack(a), pack(b), pack(c)) for a, b, c in grips[-KEPT:]], seen))


def copies(new: Array, earlier: Array) -> bool:
    return bool(np.linalg.norm(earlier - new, axis=1).min() < SAME_WITHIN)


class GripMethod:
    samples_needed = SAMPLES_NEEDED

    def set_up(self, samples: Sequence[dict[str, Any]]) -> bytes:
        grips = for_set_up(grip, samples)
        return _credential(grips, Seen.of([item.fingerprint for item in grips], copies))

    def check(self, credential: bytes, sample: dict[str, Any], site: Sequence[bytes] = ()) -> Outcome:
        stored = read_credential(credential, Credential)
        new = grip(sample, by_pen=stored.version > 1)
        if len(site) < SITE_NEEDED:
            raise BadMessage("site_too_small", f"a grip can be checked once {SITE_NEEDED} other users have set one up")
        if copies(new.fingerprint, stored.seen.rows(new.fingerprint)):
            return Outcome("repeated", credential)
        verifier, seen = GripVerifier(), stored.seen.adding(new.fingerprint)
        others = [read_credential(other, Credential).grips for other in site[:SITE_USED]]
        if verifier.score(verifier.enroll(stored.grips, others), [new])[0] >= 0:
            return Outcome("passed", _credential([*stored.grips, new], seen, stored.version))
        return Outcome("wrong", _credential(stored.grips, seen, stored.version))
