"""`stillyou train pointer`: fit the encoder, and measure it on people whom it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace

from stillyou.lab.metrics import Figures, Trial, error_rates
from stillyou.lab.progress import on_stderr
from stillyou.lab.recordings.cells import refuse
from stillyou.lab.training.pointer import corpus, trials
from stillyou.lab.training.pointer.encoder import Layer, Person, Projection, to_onnx
from stillyou.messages.pointer import Events
from stillyou.verifiers import pointer
from stillyou.verifiers.model import Model
from stillyou.verifiers.pointer.settings import Settings, View

HOP_MS = 10_000
FOLDS, FEWEST_PEOPLE = 3, 9


class Recipe(NamedTuple):
    units: int
    size: int
    changes: tuple[str, ...]  # of `corpus.CHANGES`


RECIPES = {
    "glide": Recipe(512, 224, ("smaller", "larger")),
    "stroke": Recipe(320, 128, ("larger", "hurried", "remote")),
    "approach": Recipe(128, 48, ("smaller", "larger", "remote")),
    "click": Recipe(192, 64, ("remote",)),
}
# The card says how these were chosen.
SETTINGS = Settings(
    format="pointer-1",
    hop_ms=HOP_MS,
    noise=0.4,
    shrinkage=0.04,
    z_norm=0.3,
    least_weight=1.5,
    spans=(4, 8, 16),
    lenience=((1, 4.0), (2, 2.8), (4, 1.5), (8, 0.6), (16, 0.0)),
    youth=((2, 3.3), (8, 2.4), (16, 1.5), (24, 1.0), (48, 0.0), (360, -0.3)),
    calm=0.5,
    alarm=3.9,
    familiar=1.0,
    enrol=48,
    most=360,
    views={
        "glide": View(usual=-2.26, range=0.63, in_doubt=1.0, distance_in_score=40, ratio_in_score=1.0),
        "stroke": View(usual=-2.15, range=0.45, in_doubt=1.0, distance_in_score=12, ratio_in_score=0.3),
        "approach": View(usual=-2.54, range=0.76, in_doubt=0.6, distance_in_score=6, ratio_in_score=0.5),
        "click": View(usual=-2.40, range=0.61, in_doubt=0.6, distance_in_score=8, ratio_in_score=1.2),
    },
)


def train(table: pd.DataFrame, seed: int = 0) -> tuple[Model, Figures]:
    """The model of all people, and the error rates of models that each left a third of them out."""
    rng, people = np.random.default_rng(seed), corpus.people(table)
    people = [recordings for recordings in people if any(corpus.runs(recordings, HOP_MS))]
    if len(people) < FEWEST_PEOPLE:
        raise refuse(f"training needs pointer movement of {FEWEST_PEOPLE} people or more; found {len(people)}")
    layers = _layers([run for recordings in people for run in corpus.runs(recordings, HOP_MS)], rng)
    known = [_summary(recordings, layers) for recordings in on_stderr(people, "Training pointer")]
    tried: list[Trial] = []
    for fold in range(FOLDS):
        model = _fit(layers, [person for n, person in enumerate(known) if n % FOLDS != fold])
        tried += trials.of(pointer.load(model), people[fold::FOLDS], seconds=15)
    return _fit(layers, known), {"people": len(people)} | (error_rates(tried, "s15_") if tried else {})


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


def _summary(recordings: list[Events], layers: Sequence[Layer]) -> list[Person | None]:
    """One person, in each view."""
    recorded = list(corpus.runs(recordings, HOP_MS))
    changed = {
        name: list(corpus.runs(list(map(change, recordings)), HOP_MS)) for name, change in corpus.CHANGES.items()
    }
    summary = []
    for view, (layer, recipe) in enumerate(zip(layers, RECIPES.values(), strict=True)):
        runs = recorded + [run for name in recipe.changes for run in changed[name]]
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
            replace(SETTINGS.views[name], spread=tuple(projection.spread.round(4).tolist())),
        )
    settings = msgspec.json.encode(replace(SETTINGS, views=views))
    return Model({"encoder.onnx": to_onnx(encoders), "model.json": settings + b"\n"}, "training")
