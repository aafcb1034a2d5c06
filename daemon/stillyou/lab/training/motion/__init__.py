"""Training the motion model: one encoder for everyone, its cohort and its calibration."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from stillyou.lab import recordings
from stillyou.lab.recordings.cells import refuse
from stillyou.lab.training.export import to_npy, to_onnx
from stillyou.lab.training.loop import fit
from stillyou.lab.training.loss import margin_softmax
from stillyou.lab.training.motion.data import Windows, windows
from stillyou.lab.training.motion.network import NETWORK_SHARE, CnnSaca, Encoder, signature, similarities
from stillyou.lab.training.motion.pairs import Pairs
from stillyou.lab.training.motion.stride import Fold, Strides, readings
from stillyou.lab.training.muon import Muon
from stillyou.verifiers.model import Model
from stillyou.verifiers.motion.context import HANDLED, WALKING, WALKING_IN_HAND, WALKING_NO_GYRO
from stillyou.verifiers.motion.settings import Calibration, Settings
from stillyou.verifiers.motion.signal import ATTENTION, GAITS
from stillyou.verifiers.motion.windows import LENGTH

STEPS = 2000
PAIRS = 96
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.1
SCALE, MARGIN = 30.0, 0.03
DISTILLING = 700.0  # the weight of agreeing with the stride's signature
COHORT = 256  # windows
SHARPNESS = 2.0  # of the odds of the gaits, so that small odds do not add up to a gait that was never enrolled
ACTIVITIES = {gait: gait for gait in GAITS} | {"walking": "level", "jogging": "running"}
ACTIVITIES |= {"walking_upstairs": "upstairs", "walking_downstairs": "downstairs"}

# Chosen on half of the people of hapt and brajdic; the model's card has the method.
SETTINGS = Settings(
    own=0.4,
    blur=0.15,
    contexts={
        WALKING: Calibration(owner=0.55, threshold=0.435, ceiling=1.6),
        WALKING_NO_GYRO: Calibration(owner=0.57, threshold=0.455, ceiling=1.6),
        WALKING_IN_HAND: Calibration(owner=0.48, threshold=0.36, ceiling=0.6),
        HANDLED: Calibration(owner=0.53, threshold=0.33, ceiling=0.2),
    },
    quick=((3, 0.51), (4, 0.65)),
    regular=0.85,
    allowance=0.7,
)


def folded(walks: Windows, planes: int) -> Strides:
    fold = Fold(planes)
    batches = [fold(images)[0] for images in torch.split(torch.tensor(walks.images), 256)]
    return Strides(*map(torch.cat, zip(*batches, strict=True)))


def pair_loss(network: CnnSaca, pairs: Pairs) -> Tensor:
    """Each stride must be closer to its partner than to any other walker's, by a margin.

    Alone, that teaches what tells these few people apart. Agreeing with the signature keeps all else about a stride.
    """
    strides, walkers = pairs(PAIRS)
    learned = similarities(network(strides)[0], network.readings)
    unlearned = similarities(signature(strides), readings(6).flatten(1))
    partners = torch.arange(2 * PAIRS).roll(PAIRS)
    neither = (walkers[:, None] == walkers) & (partners[:, None] != torch.arange(2 * PAIRS))
    apart = margin_softmax(learned - 3 * neither, partners, SCALE, MARGIN)
    return apart + DISTILLING * (learned - unlearned).square().mean()


def fit_network(network: CnnSaca, pairs: Pairs, steps: int, checkpoint: Path) -> CnnSaca:
    wide = {weights: weights.ndim == 2 and min(weights.shape) >= 10 for weights in network.parameters()}
    optimizers = [
        Muon([weights for weights in wide if wide[weights]], LEARNING_RATE, WEIGHT_DECAY),
        torch.optim.Adam([weights for weights in wide if not wide[weights]], LEARNING_RATE, fused=True),
    ]
    fit(network, lambda: pair_loss(network, pairs), optimizers, steps, checkpoint)
    return network


def fit_gaits(encoder: Encoder, features: Tensor, activities: pd.Series) -> None:
    """A logistic regression. Tables that do not name every gait give even odds, so that all gaits always count."""
    gaits = activities.map(ACTIVITIES)
    weights, biases = np.zeros(encoder.gait.weight.shape), np.zeros(len(GAITS))
    if gaits.nunique() == len(GAITS):
        scaler = StandardScaler()
        scaled = scaler.fit_transform(features.numpy()[gaits.notna()])
        fitted = LogisticRegression(C=0.01, class_weight="balanced").fit(scaled, gaits.dropna().map(GAITS.index))
        weights = SHARPNESS * fitted.coef_ / scaler.scale_
        biases = SHARPNESS * fitted.intercept_ - weights @ scaler.mean_
    encoder.gait.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(biases)})


@torch.no_grad()
def assemble(network: CnnSaca, walks: Windows, pairs: Pairs, share: float = NETWORK_SHARE) -> Model:
    """The files of a model. Its cohort is of made-up walkers, so that it has belts and hands as well as pockets."""
    examples, _ = pairs(3000)
    encoder = Encoder(network, examples, share).eval()
    cohort, _, _ = encoder.embed(Strides(*(column[:COHORT] for column in examples)))
    drawn = walks.labels.sample(frac=1, random_state=0)
    drawn = drawn[drawn.groupby(["person", "activity"]).cumcount() < 25]
    _, features, _ = encoder.embed(folded(Windows(walks.images[drawn.index], drawn), network.planes))
    fit_gaits(encoder, features, drawn["activity"])
    outputs = "vectors", "gaits", "irregularity", *(ATTENTION if network.early else ())
    files = {
        "encoder.onnx": to_onnx(encoder, {"images": torch.tensor(walks.images[:2])}, *outputs),
        "readings.npy": to_npy(encoder.readings.char().numpy()),
        "cohort.npy": to_npy(cohort.half().numpy()),
        "model.json": msgspec.json.format(msgspec.json.encode(SETTINGS)) + b"\n",
    }
    return Model(files, "training")


def train(tables: Sequence[Path], checkpoints: Path, steps: int = STEPS, seed: int = 0) -> Model:
    """The magnetometer is used if any of the tables has one. The network is small, and trains on the CPU."""
    walks = Windows.joined([windows(recordings.read([table], "motion").table, LENGTH // 2) for table in tables])
    if (people := walks.labels["person"].nunique()) < 4:
        raise refuse(f"training needs at least 4 people who walk for four seconds or more; found {people}")
    torch.manual_seed(seed)
    network = CnnSaca(planes=3 if np.ptp(walks.images[:, 2]) else 2)
    pairs = Pairs(folded(walks, network.planes), walks.labels)
    return assemble(fit_network(network, pairs, steps, checkpoints / "motion.pt"), walks, pairs)
