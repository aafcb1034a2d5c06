"""Measuring stillyou on recordings, with the verifiers and the engine that the daemon runs."""

import numpy as np
from msgspec import Struct

from stillyou.decision.models import Models
from stillyou.lab.evaluation import alarms, comparisons, samples
from stillyou.lab.evaluation.alarms import Alarms
from stillyou.lab.evaluation.comparisons import Comparison
from stillyou.lab.metrics import Figures
from stillyou.lab.progress import Track, untracked
from stillyou.lab.recordings import Recordings, by_person
from stillyou.messages.wire import BadMessage
from stillyou.verifiers import Verifier, keys, motion, verifier
from stillyou.verifiers.signals import SIGNALS

NEEDS = {
    "keys": "two people, each with 100 keys of prose; `stillyou replay` shows why keys are not scored",
    "motion": "two people, each with half a minute of walking or of holding the phone",
    "pin": "two people who have each entered the same PIN 8 times",
    "signature": "two people with 3 signatures each, or one with forgeries",
    "grip": "two people, each with a folder of 3 photos in which a hand can be found",
}


class Evaluation(Struct):
    method: str
    model: str | None
    people_found: int
    people_drawn: int
    alarms: Alarms | None  # for typing and motion, if the recordings are long enough
    comparisons: list[Comparison]
    published: Figures


def evaluate(
    recordings: Recordings, most_people: int, models: Models, track: Track = untracked, *, published: bool = False
) -> Evaluation:
    kind, table = recordings
    everyone = by_person(table)
    drawn = [everyone[at] for at in sorted(np.random.default_rng(0).permutation(len(everyone))[:most_people])]
    scorer, people, owners, baselines = _verifier(kind, models), [], [], {}
    if kind in SIGNALS:
        for name, rows in track(drawn, f"Preparing {kind}"):
            people.append(comparisons.encoded(scorer, samples.continuous(kind, name, person := table.take(rows))))
            if owner := alarms.owner(kind, name, person, models.current(kind)):
                owners.append(owner)
    else:
        recordings = Recordings(kind, table.take(np.concatenate([rows for _, rows in drawn])))
        if published:
            from stillyou.lab.evaluation.baselines import run  # scikit-learn is slow to import

            [baselines] = map(run, track([recordings], "Running the published methods"))
        answers = list(samples.answering(recordings))
        people = [comparisons.encoded(scorer, person) for person in track(answers, f"Preparing {kind}")]
    compared = (comparisons.compare(kind, *each, scorer, track) for each in comparisons.conditions(kind, people))
    found = [comparison for comparison in compared if comparison]
    alarmed = alarms.measure(kind, owners, models, track) if owners else None
    if not found and not alarmed:
        raise BadMessage("too_little", f"too little can be scored to evaluate {kind}: it takes at least {NEEDS[kind]}")
    model = models.current(kind).model.id if kind in SIGNALS else None
    return Evaluation(kind, model, len(everyone), len(drawn), alarmed, found, baselines)


def _verifier(kind: str, models: Models) -> Verifier:
    if kind == "keys":
        return keys.load(models.current(kind).model)
    return motion.load(models.current(kind).model) if kind == "motion" else verifier(kind)
