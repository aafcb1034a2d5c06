"""Training the typing model: from a table of recordings to a model's folder."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from stillyou.lab.metrics import Figures
from stillyou.lab.training.export import to_npy, to_onnx
from stillyou.lab.training.keys import backend, recipe
from stillyou.lab.training.keys.corpus import Corpus, into_hops
from stillyou.lab.training.keys.network import Encoder, Head
from stillyou.lab.training.keys.paper import train_paper
from stillyou.lab.training.loop import best_device, workplace
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.keys.scoring import Scorer
from stillyou.verifiers.model import BadModel, Model

WEIGHTS = "encoder.pt"  # beside a model's files, for fine-tuning only
FEWEST_ASIDE = 3


def train(table: pd.DataFrame, out: Path, *, paper: bool, size: int, steps: int, batch: int) -> Figures:
    """Train a whole model on nine people in ten, and calibrate it on the tenth."""
    corpus, aside = _people(table, every=10)
    work = workplace(out, corpus.digest(), paper, size, steps, batch)
    torch.manual_seed(0)
    encoder: nn.Module
    if paper:
        encoder, head = train_paper(corpus, size, steps, batch, work / "encoder.pt")
    else:
        encoder = recipe.train_encoder(corpus, size, steps, batch, work / "encoder.pt")
    torch.manual_seed(0)
    sittings = backend.two_sittings(encoder, corpus)
    cohort = backend.cohort_of(sittings)
    if not paper:
        backend.train_head(head := Head(size), cohort, sittings, min(steps, 500), work / "head.pt")
    torch.manual_seed(0)
    files = {
        "head.onnx": to_onnx(head, {"differences": cohort}, "likeness"),
        "cohort.npy": to_npy(cohort.numpy().astype(np.float16)),
        "calibration.npy": to_npy(np.zeros(0)),
    }
    files["calibration.npy"] = to_npy(backend.calibrate(encoder, Scorer(Model(files, str(out))), aside))
    return _finish(encoder, files, corpus, aside, work)


def fine_tune(table: pd.DataFrame, out: Path, base: Path, *, steps: int, batch: int) -> Figures:
    """Adapt the encoder of `base` to three people in four, and measure it on the fourth, before and after."""
    model = Model.load(base)
    try:
        weights = torch.load(base / WEIGHTS, map_location="cpu")
        (encoder := Encoder(len(weights["direct.bias"]))).load_state_dict(weights)
    except (OSError, EOFError, KeyError, RuntimeError, pickle.UnpicklingError):
        raise BadModel(f"the model in {base} cannot be fine-tuned: it has no usable {WEIGHTS}") from None
    corpus, aside = _people(table, every=4)
    work = workplace(out, corpus.digest(), model.id, steps, batch)
    before = backend.measure(encoder.to(corpus.strokes.device).eval(), Scorer(model), aside)
    torch.manual_seed(0)
    recipe.fine_tune(encoder, corpus, steps, batch, work / "encoder.pt")
    figures = _finish(encoder, model.files, corpus, aside, work)
    return figures | {f"{name}_before": value for name, value in before.items()}


def _people(table: pd.DataFrame, every: int) -> tuple[Corpus, Corpus]:
    corpus, aside = Corpus.of(table, best_device()).split(every)
    aside = aside.only(aside.lengths >= backend.FEWEST_TO_TEST)
    if len(aside) < FEWEST_ASIDE:
        raise BadMessage("too_few", f"this needs about {FEWEST_ASIDE * every} people with 1,400 keys of prose each")
    return corpus, aside


def _finish(encoder: nn.Module, files: dict[str, bytes], corpus: Corpus, aside: Corpus, work: Path) -> Figures:
    example = into_hops(corpus.draw(1, 1)).flatten(0, 3)
    model = Model(files | {"encoder.onnx": to_onnx(encoder, {"strokes": example}, "embeddings")}, str(work.parent))
    figures = backend.measure(encoder, Scorer(model), aside)
    model.save(work.parent)
    torch.save(encoder.cpu().state_dict(), work.parent / WEIGHTS)
    shutil.rmtree(work)
    return {"people_trained_on": len(corpus), "people_set_aside": len(aside)} | figures
