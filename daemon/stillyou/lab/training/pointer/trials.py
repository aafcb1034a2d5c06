"""Single samples of pointer use, everyone against everyone."""

from collections.abc import Iterator, Sequence

import numpy as np

from stillyou.lab.metrics import Trial
from stillyou.lab.recordings.payloads import seconds_of_use
from stillyou.messages.pointer import Events
from stillyou.verifiers.pointer import PointerVerifier

ENROLLING, ENROLLING_SECONDS = 32, 15  # samples at most, and their length
TESTED, ATTACKS = 40, 10  # of a person's samples at most


def of(verifier: PointerVerifier, people: Sequence[list[Events]], seconds: int) -> list[Trial]:
    """A person's last recording is tested in samples of so many seconds, and the first minutes of the others enrol."""
    profiles, later = [], []
    for recordings in people:
        *earlier, last = recordings if len(recordings) > 1 else np.array_split(recordings[0], 2, axis=1)
        enrolling = [sample for events in earlier for sample in _samples(events, ENROLLING_SECONDS)]
        spans, tested = verifier.encode(enrolling[:ENROLLING]), verifier.encode(list(_samples(last, seconds))[:TESTED])
        if tested and any(len(span.weights) for span in spans):
            profiles.append(verifier.enroll(spans))
            later.append(tested)
    attacks = ([span for its in later if its is not own for span in its[:ATTACKS]] for own in later)
    return [
        (verifier.score(profile, own), verifier.score(profile, others))
        for profile, own, others in zip(profiles, later, attacks, strict=True)
        if others
    ]


def _samples(events: Events, seconds: int) -> Iterator[dict[str, np.ndarray]]:
    """Whole pieces, as payloads."""
    starts = np.flatnonzero(np.diff(seconds_of_use(events[0]) // seconds)) + 1
    for t, x, y, kind, button in np.split(events, starts, axis=1)[:-1]:
        yield {"t": t, "x": x, "y": y, "kind": kind.astype(int), "button": button.astype(int)}
