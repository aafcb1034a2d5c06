"""Measuring stillyou on recordings, with the verifiers and the engine that the daemon runs."""

from importlib import import_module

import numpy as np
from msgspec import Struct

from stillyou import verifiers
from stillyou.decision.models import Models
from stillyou.lab.evaluation import alarms, comparisons, methods
from stillyou.lab.evaluation.alarms import Alarms
from stillyou.lab.evaluation.comparisons import Comparison
from stillyou.lab.evaluation.scores import Scores
from stillyou.lab.metrics import Figures
from stillyou.lab.progress import Track, untracked
from stillyou.lab.recordings import Recordings, by_person
from stillyou.lab.signals import STUDIES
from stillyou.messages.wire import BadMessage


class Evaluation(Struct):
    method: str
    model: str | None
    people_found: int
    people_drawn: int
    alarms: Alarms | None  # for a continuous signal, if the recordings are long enough
    comparisons: list[Comparison]
    published: Figures


def evaluate(
    recordings: Recordings,
    most_people: int,
    models: Models,
    track: Track = untracked,
    *,
    published: bool = False,
    scores: list[Scores] | None = None,
) -> Evaluation:
    """The trials of single samples are added to `scores`, if it is given."""
    kind, table = recordings
    everyone = by_person(table)
    drawn = [everyone[at] for at in sorted(np.random.default_rng(0).permutation(len(everyone))[:most_people])]
    model, people, owners, baselines = None, [], [], {}
    if study := STUDIES.get(kind):
        model = (signal := models.current(kind)).model
        scorer = import_module(f"{verifiers.__name__}.{kind}").load(model)
        for name, rows in track(drawn, f"Preparing {kind}"):
            people.append(comparisons.encoded(scorer, study.person(name, person := table.take(rows))))
            if owner := alarms.owner(kind, name, person, signal):
                owners.append(owner)
        conditions = study.conditions(people)
    else:
        scorer = verifiers.verifier(kind)
        recordings = Recordings(kind, table.take(np.concatenate([rows for _, rows in drawn])))
        if published:
            from stillyou.lab.evaluation.baselines import run  # scikit-learn is slow to import

            [baselines] = map(run, track([recordings], "Running the published methods"))
        answers = list(methods.answering(recordings))
        people = [comparisons.encoded(scorer, person) for person in track(answers, f"Preparing {kind}")]
        conditions = methods.answer_conditions(kind, people)
    compared = (
        comparisons.compare(kind, *each, scorer, track, [] if scores is None else scores) for each in conditions
    )
    found = [comparison for comparison in compared if comparison]
    alarmed = alarms.measure(kind, owners, models, track) if owners else None
    if not found and not alarmed:
        needs = methods.METHODS[kind].needs
        raise BadMessage("too_little", f"too little can be scored to evaluate {kind}: it takes at least {needs}")
    return Evaluation(kind, model.id if model else None, len(everyone), len(drawn), alarmed, found, baselines)
