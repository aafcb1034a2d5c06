"""`stillyou train pointer`: fit the encoder, and measure it on people whom it has not seen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from stillyou.lab.metrics import Figures, Trial, error_rates
from stillyou.lab.progress import on_stderr
from stillyou.lab.recordings.cells import refuse
from stillyou.lab.recordings.payloads import seconds_of_use
from stillyou.lab.training.pointer import corpus
from stillyou.lab.training.pointer.encoder import Layer, Person, Projection, to_onnx
from stillyou.messages.pointer import Events
from stillyou.verifiers import pointer
from stillyou.verifiers.model import SETTINGS, Model
from stillyou.verifiers.pointer.settings import Settings, View

HOP_MS = 5000
COPIES = 6  # of each recording, as from other machines; the last two are over a remote desktop
FOLDS, FEWEST_PEOPLE = 3, 9
ENROL_SECONDS, SAMPLE_SECONDS = 480, 15


class Recipe(NamedTuple):
    units: int
    size: int
    copies: tuple[int, ...]  # what these copies change is learned as no part of the person
    counts: tuple[float, float, float]  # see `View`


# The card says how the counts and the thresholds were chosen.
RECIPES = {
    "glide": Recipe(256, 192, (0, 1, 2, 3), (1.0, 10.0, 0.0)),
    "stroke": Recipe(96, 48, (0, 1, 4, 5), (0.15, 10.0, 0.5)),
    "approach": Recipe(64, 32, (0, 1, 4, 5), (0.7, 10.0, 1.0)),
    "click": Recipe(48, 24, (4,), (1.0, 1.0, 1.0)),
}
THRESHOLDS = {"drift": 0.15, "usual": -4.0, "alarm": 1.0}


def train(table: pd.DataFrame, seed: int = 0) -> tuple[Model, Figures]:
    """The model of all people, and the error rates of models that each left a third of them out."""
    rng, people = np.random.default_rng(seed), corpus.people(table)
    people = [recordings for recordings in people if any(corpus.runs(recordings, HOP_MS))]
    if len(people) < FEWEST_PEOPLE:
        raise refuse(f"training needs pointer movement of {FEWEST_PEOPLE} people or more; found {len(people)}")
    layers = _layers([run for recordings in people for run in corpus.runs(recordings, HOP_MS)], rng)
    known = [_summary(recordings, layers, rng) for recordings in on_stderr(people, "Training pointer")]
    trials: list[Trial] = []
    for fold in range(FOLDS):
        model = _fit(layers, [person for n, person in enumerate(known) if n % FOLDS != fold])
        trials += _trials(model, people[fold::FOLDS])
    return _fit(layers, known), {"people": len(people)} | (error_rates(trials, "s15_") if trials else {})


def _layers(runs: Sequence[corpus.Run], rng: np.random.Generator) -> list[Layer]:
    layers = []
    for view, (name, recipe) in enumerate(RECIPES.items()):
        columns = np.concatenate([run.views[view].columns for run in runs], axis=1)
        if not columns.size:
            raise _too_few(name)
        layers.append(Layer.draw(columns, sum(run.hops for run in runs), recipe.units, rng))
    return layers


def _too_few(view: str) -> Exception:
    return refuse(f"too few people show the {view} view: training needs 40 events a second, presses and releases")


def _summary(recordings: list[Events], layers: Sequence[Layer], rng: np.random.Generator) -> list[Person | None]:
    """One person, in each view."""
    copies = [[corpus.on_another_machine(each, rng, n >= COPIES - 2) for each in recordings] for n in range(COPIES)]
    *changed, recorded = (list(corpus.runs(copy, HOP_MS)) for copy in [*copies, recordings])
    summary = []
    for view, (layer, recipe) in enumerate(zip(layers, RECIPES.values(), strict=True)):
        runs = recorded + [run for n in recipe.copies for run in changed[n]]
        summary.append(Person.of([layer.pool(run.views[view], run.hops) for run in runs]))
    return summary


def _fit(layers: Sequence[Layer], known: Sequence[list[Person | None]]) -> Model:
    encoders, views = {}, {}
    for view, (name, recipe) in enumerate(RECIPES.items()):
        if len(people := [person for summary in known if (person := summary[view])]) < 3:
            raise _too_few(name)
        projection = Projection.fit(people, recipe.size)
        encoders[name], views[name] = (
            (layers[view], projection),
            View(projection.spread.round(4).tolist(), *recipe.counts),
        )
    settings = Settings("pointer-1", HOP_MS, views, **THRESHOLDS)
    return Model({"encoder.onnx": to_onnx(encoders), SETTINGS: msgspec.json.encode(settings) + b"\n"}, "training")


def _trials(model: Model, people: Sequence[list[Events]]) -> list[Trial]:
    """A person's first minutes enrol, but never their last recording. Everyone's later samples are then scored."""
    verifier, profiles, later = pointer.load(model), [], []
    for recordings in people:
        samples = [list(_samples(events)) for events in recordings]
        spans = verifier.encode([sample for recording in samples for sample in recording])
        enrolled = min(ENROL_SECONDS // SAMPLE_SECONDS, len(spans) - len(samples[-1]) or len(spans))
        if spans[enrolled:] and any(len(span.weights) for span in spans[:enrolled]):
            profiles.append(verifier.enroll(spans[:enrolled]))
            later.append(spans[enrolled:][:40])
    return [
        (
            verifier.score(profile, own),
            verifier.score(profile, [s for its in later if its is not own for s in its[:10]]),
        )
        for profile, own in zip(profiles, later, strict=True)
        if len(later) > 1
    ]


def _samples(events: Events) -> Iterator[dict[str, np.ndarray]]:
    """Whole pieces of `SAMPLE_SECONDS` of use, as payloads."""
    starts = np.flatnonzero(np.diff(seconds_of_use(events[0]) // SAMPLE_SECONDS)) + 1
    for t, x, y, kind, button in np.split(events, starts, axis=1)[:-1]:
        yield {"t": t, "x": x, "y": y, "kind": kind.astype(int), "button": button.astype(int)}
