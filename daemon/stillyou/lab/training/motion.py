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
from stillyou.lab.training.loop import best_device, fit
from stillyou.lab.training.loss import margin_softmax
from stillyou.lab.training.motion_data import Windows, windows
from stillyou.lab.training.motion_network import CnnSaca, Encoder
from stillyou.lab.training.motion_pairs import LONG, Pairs
from stillyou.verifiers.model import Model
from stillyou.verifiers.motion.image import paint
from stillyou.verifiers.motion.settings import Settings
from stillyou.verifiers.motion.signal import ATTENTION, GAITS
from stillyou.verifiers.motion.windows import LENGTH

STEPS = 2000
PAIRS = 128
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.05
SCALE, MARGIN = 12.0, 0.1
COHORT = 256  # windows
SHARPNESS = 2.0  # of the odds of the gaits, so that small odds do not add up to a gait that was never enrolled
ACTIVITIES = {gait: gait for gait in GAITS} | {"walking": "level", "jogging": "running"}
ACTIVITIES |= {"walking_upstairs": "upstairs", "walking_downstairs": "downstairs"}

# Chosen on half of the people of hapt and brajdic; docs/motion.md has the method.
SETTINGS = Settings()


def pair_loss(network: CnnSaca, images: Tensor) -> Tensor:
    """Each window must be closer to its partner than to any other walker's, by a margin."""
    embeddings, _ = network(images)
    cosines = embeddings @ embeddings.T - 3 * torch.eye(len(images), device=images.device)
    partners = torch.arange(len(images), device=images.device).roll(len(images) // 2)
    return margin_softmax(cosines, partners, SCALE, MARGIN)


def fit_network(network: CnnSaca, walks: Windows, steps: int, checkpoint: Path) -> CnnSaca:
    pairs = Pairs(walks, network.planes).to(best_device())
    network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    fit(network, lambda: pair_loss(network, pairs(PAIRS)), optimizer, steps, checkpoint)
    return network.cpu()


def fit_gaits(encoder: Encoder, vectors: Tensor, activities: pd.Series) -> None:
    """A logistic regression. Tables that do not name every gait give even odds, so that all gaits always count."""
    gaits = activities.map(ACTIVITIES)
    weights, biases = np.zeros(encoder.gait.weight.shape), np.zeros(len(GAITS))
    if gaits.nunique() == len(GAITS):
        scaler = StandardScaler()
        features = scaler.fit_transform(encoder.gait_features(vectors).numpy()[gaits.notna()])
        fitted = LogisticRegression(C=0.01, class_weight="balanced").fit(features, gaits.dropna().map(GAITS.index))
        weights = SHARPNESS * fitted.coef_ / scaler.scale_
        biases = SHARPNESS * fitted.intercept_ - weights @ scaler.mean_
    encoder.gait.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(biases)})


def assemble(encoder: Encoder, walks: Windows) -> Model:
    """The files of a model. Its cohort is drawn evenly from the people of `walks`."""
    drawn = walks.labels.sample(frac=1, random_state=0)
    drawn = drawn[drawn.groupby(["person", "activity"]).cumcount() < 25]
    images = torch.tensor(paint(walks.levelled[drawn.index, ..., :LENGTH])).byte()
    with torch.no_grad():
        vectors = torch.cat([encoder.eval()(batch)[0] for batch in torch.split(images, PAIRS)])
    fit_gaits(encoder, vectors, drawn["activity"])
    cohort = vectors[np.argsort(drawn.groupby("person").cumcount().to_numpy(), kind="stable")[:COHORT]]
    gates = ATTENTION if encoder.network.early else ()
    files = {
        "encoder.onnx": to_onnx(encoder, {"images": images[:2]}, "vectors", "gaits", *gates),
        "readings.npy": to_npy(encoder.readings().char().numpy()),
        "cohort.npy": to_npy(cohort.half().numpy()),
        "model.json": msgspec.json.format(msgspec.json.encode(SETTINGS)) + b"\n",
    }
    return Model(files, "training")


def train(tables: Sequence[Path], checkpoints: Path, steps: int = STEPS, seed: int = 0) -> Model:
    """The magnetometer is used if any of the tables has one."""
    parts = [windows(recordings.read([table], "motion").table, LONG, LONG // 4).walking() for table in tables]
    walks = Windows.joined(parts)
    if (people := walks.labels["person"].nunique()) < 4:
        raise refuse(f"training needs at least 4 people who walk for six seconds or more; found {people}")
    torch.manual_seed(seed)
    network = CnnSaca(planes=3 if walks.levelled[:, 2].any() else 2)
    return assemble(Encoder(fit_network(network, walks, steps, checkpoints / "motion.pt")), walks)
