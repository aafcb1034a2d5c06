"""Training the typing model: from a table of recordings to a model's folder."""

import pickle
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import nn

from stillyou.lab.metrics import Figures
from stillyou.lab.training.export import to_npy, to_onnx
from stillyou.lab.training.keys import calibration, comparing, recipe
from stillyou.lab.training.keys.corpus import Corpus, into_hops
from stillyou.lab.training.keys.network import Encoder, Head
from stillyou.lab.training.keys.paper import train_paper
from stillyou.lab.training.keys.quantise import to_integer_onnx
from stillyou.lab.training.loop import best_device, workplace
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.keys import KeysSignal
from stillyou.verifiers.keys.scoring import Scorer
from stillyou.verifiers.model import SETTINGS, BadModel, Model

WEIGHTS = "encoder.pt"  # beside a model's files, for training further
FEWEST_ASIDE = 3


def train(
    table: pd.DataFrame,
    out: Path,
    *,
    paper: bool,
    size: int,
    steps: int,
    batch: int,
    base: Path | None = None,
    calibrate_on: Sequence[pd.DataFrame] = (),
) -> Figures:
    """Train a whole model on nine people in ten, and calibrate it on the tenth and on half of each further table.

    With `base`, the encoder starts from that model's.
    """
    torch.manual_seed(0)
    start, teach = (_encoder_of(base), recipe.train_further) if base else (Encoder(size), recipe.train_encoder)
    corpus, aside = _people(table, every=10)
    others = [calibration.every_second_person(each) for each in calibrate_on]
    work = workplace(out, corpus.digest(), paper, size, steps, batch, base and Model.load(base).id)
    torch.manual_seed(0)
    encoder: nn.Module = start
    if paper:
        encoder, head = train_paper(corpus, size, steps, batch, work / "encoder.pt")
    else:
        teach(start, corpus, steps, batch, work / "encoder.pt")
    torch.manual_seed(0)
    sittings = comparing.two_sittings(encoder, corpus)
    cohort = comparing.cohort_of(sittings)
    if not paper:
        comparing.train_head(head := Head(cohort.shape[1]), cohort, sittings, min(steps, 500), work / "head.pt")
    files = {
        "encoder.onnx": _exported(encoder, corpus),
        "head.onnx": to_onnx(head, {"differences": cohort}, "likeness"),
        "cohort.npy": to_npy(cohort.numpy().astype(np.float16)),
        "calibration.npy": to_npy(np.zeros((1, 1))),
        SETTINGS: msgspec.json.format(msgspec.json.encode(calibration.CHOSEN)) + b"\n",
    }
    torch.manual_seed(0)
    signal = KeysSignal(Model(files, str(out)))
    groups = [comparing.typists(encoder, aside), *(calibration.typists(signal, people) for people in others)]
    files["calibration.npy"] = to_npy(calibration.calibrate(signal.scorer, groups))
    return _finish(encoder, files, corpus, aside, work)


def fine_tune(table: pd.DataFrame, out: Path, base: Path, *, steps: int, batch: int) -> Figures:
    """Adapt the encoder of `base` to three people in four, and measure it on the fourth, before and after."""
    model, encoder = Model.load(base), _encoder_of(base)
    corpus, aside = _people(table, every=4)
    work = workplace(out, corpus.digest(), model.id, steps, batch)
    before = comparing.measure(encoder.to(corpus.strokes.device).eval(), Scorer(model), aside)
    torch.manual_seed(0)
    recipe.fine_tune(encoder, corpus, steps, batch, work / "encoder.pt")
    figures = _finish(encoder, model.files | {"encoder.onnx": _exported(encoder, corpus)}, corpus, aside, work)
    return figures | {f"{name}_before": value for name, value in before.items()}


def _encoder_of(base: Path) -> Encoder:
    try:
        weights = torch.load(base / WEIGHTS, map_location="cpu")
        (encoder := Encoder(len(weights["direct.bias"]))).load_state_dict(weights)
    except (OSError, EOFError, KeyError, RuntimeError, pickle.UnpicklingError):
        raise BadModel(f"the model in {base} cannot be trained further: it has no usable {WEIGHTS}") from None
    return encoder


def _people(table: pd.DataFrame, every: int) -> tuple[Corpus, Corpus]:
    corpus, aside = Corpus.of(table, best_device()).split(every)
    aside = aside.only(aside.lengths >= comparing.FEWEST_TO_TEST)
    if len(aside) < FEWEST_ASIDE:
        raise BadMessage("too_few", f"this needs about {FEWEST_ASIDE * every} people with 1,400 keys of prose each")
    return corpus, aside


def _exported(encoder: nn.Module, corpus: Corpus) -> bytes:
    example = into_hops(corpus.draw(1, 1)).flatten(0, 3)
    if isinstance(encoder, Encoder):
        return to_integer_onnx(encoder, example)
    return to_onnx(encoder, {"strokes": example}, "embeddings")


def _finish(encoder: nn.Module, files: dict[str, bytes], corpus: Corpus, aside: Corpus, work: Path) -> Figures:
    model = Model(files, str(work.parent))
    figures = comparing.measure(encoder, Scorer(model), aside)
    model.save(work.parent)
    torch.save(encoder.cpu().state_dict(), work.parent / WEIGHTS)
    shutil.rmtree(work)
    return {"people_trained_on": len(corpus), "people_set_aside": len(aside)} | figures
