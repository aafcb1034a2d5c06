"""What each part of the motion model is worth, on people whom no training saw.

python benchmarks/motion_ablation.py FOLDER_OF_TABLES CHECKPOINTS [STEPS]
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from stillyou.lab import recordings
from stillyou.lab.metrics import error_rates
from stillyou.lab.training.loop import best_device, fit
from stillyou.lab.training.motion import SETTINGS, assemble, fit_network
from stillyou.lab.training.motion_data import Windows, windows
from stillyou.lab.training.motion_network import NETWORK_SHARE, WIDTH, CnnSaca, Encoder
from stillyou.lab.training.motion_pairs import LONG
from stillyou.verifiers.motion import MotionSignal
from stillyou.verifiers.motion.context import WALKING
from stillyou.verifiers.motion.image import denoise, paint
from stillyou.verifiers.motion.windows import LENGTH
from stillyou.verifiers.signal import Hop

HOP = SETTINGS.hop
SHIP = ("motionsense", "kuhar", "wisdm", "lien")
VARIANTS = {"whole": (True, denoise), "no-attention": (False, denoise), "no-denoising": (True, np.asarray)}


@cache
def walks(folder, name, length, hop, clean=denoise):
    return windows(recordings.read([folder / f"{name}.parquet"], "motion").table, length, hop, clean).walking()


def trained(learned, checkpoint, steps, planes=2, attention=True, seed=0):
    torch.manual_seed(seed)
    return fit_network(CnnSaca(planes, attention), learned, steps, checkpoint)


def in_first_recording(tested):
    return (tested.labels.session == tested.labels.groupby("person").session.transform("min")).to_numpy()


def served(network, learned, share):
    return MotionSignal(assemble(Encoder(network, share), learned))


def equal_error(signal, tested):
    """Each of a person's two recordings enrols in turn, and single windows of everyone's other one are scored."""
    embeddings = signal.embed([Hop(WALKING, 1, image) for image in paint(tested.levelled).astype(np.uint8)])
    first, trials = in_first_recording(tested), []
    for person in tested.labels.person.unique():
        own = (tested.labels.person == person).to_numpy()
        for enrolled in (first, ~first) if (own & first).any() and (own & ~first).any() else ():
            gallery = signal.gallery(WALKING, [embeddings[own & enrolled]])
            (scores,), _ = signal.likeness([gallery], embeddings[None, ~enrolled])
            trials.append((scores[own[~enrolled]], scores[~own[~enrolled]]))
    return error_rates(trials)["eer"]


def parts(folder, checkpoints, steps):
    print("EER in %: hapt on level ground, hapt with stairs, brajdic in the hand")
    for name, (attention, clean) in VARIANTS.items():
        learned = Windows.joined([walks(folder, table, LONG, LONG // 4, clean) for table in SHIP])
        network = trained(learned, checkpoints / f"{name}.pt", steps, attention=attention)
        hapt, brajdic = (walks(folder, table, LENGTH, HOP, clean) for table in ("hapt", "brajdic"))
        tests = hapt.where(hapt.labels.activity == "walking"), hapt, brajdic
        for used, share in {"both": NETWORK_SHARE, "network": 1, "stride": 0}.items():
            signal = served(network, learned, share)
            print(f"{name:14}{used:9}", *(f"{equal_error(signal, test):6.1f}" for test in tests))


def magnetometer(folder, checkpoints, steps):
    long, short = walks(folder, "brajdic", LONG, LONG // 8), walks(folder, "brajdic", LENGTH, HOP)
    learned, tested = long.where(long.labels.person % 2 == 1), short.where(short.labels.person % 2 == 0)
    for planes in (2, 3):
        network = trained(learned, checkpoints / f"brajdic-{planes}.pt", steps // 3, planes)
        print(f"brajdic, network on {planes} planes: EER {equal_error(served(network, learned, 1), tested):.1f} %")


def two_class(images, own, checkpoint):
    """The paper's model of one user: Adam at 0.00006, batches of 32. Returns its score function."""
    torch.manual_seed(0)
    network, head = model = nn.ModuleList([CnnSaca(2), nn.Linear(WIDTH, 1)]).to(best_device())

    def score(batch):
        return 8 * head(network(batch.to(best_device()))[0])[:, 0]

    def loss():
        chosen = torch.multinomial(torch.where(own, 1 / own.sum(), 1 / (~own).sum()), 32, replacement=True)
        return nn.functional.binary_cross_entropy_with_logits(
            score(images[chosen]), own[chosen].float().to(best_device())
        )

    fit(model, loss, torch.optim.Adam(model.parameters(), 6e-5), 250, checkpoint, schedule=lambda _: 1)
    return score


def per_user(folder, checkpoints):
    """Eight tenths of each first recording train. A random tenth of it is tested, and so is the second recording."""
    hapt = walks(folder, "hapt", LENGTH, HOP // 4)
    hapt = hapt.where(hapt.labels.activity == "walking")
    images, first = torch.tensor(paint(hapt.levelled)), in_first_recording(hapt)
    tenth = np.random.default_rng(0).integers(10, size=len(first))
    tests, trials = {"random_": first & (tenth == 9), "recording_": ~first}, {"random_": [], "recording_": []}
    for person in hapt.labels.person.unique():
        own, learned = (hapt.labels.person == person).to_numpy(), first & (tenth < 8)
        score = two_class(images[learned], torch.tensor(own[learned]), checkpoints / f"user-{person}.pt")
        with torch.no_grad():
            scores = score(images).cpu().numpy()
        for name, tested in tests.items():
            if (own & tested).any():
                trials[name].append((scores[own & tested], scores[~own & tested]))
    print("a model for each user:", *(error_rates(its, name) for name, its in trials.items()))


if __name__ == "__main__":
    folder, checkpoints = map(Path, sys.argv[1:3])
    steps = int(sys.argv[3]) if sys.argv[3:] else 500
    parts(folder, checkpoints, steps)
    magnetometer(folder, checkpoints, steps)
    per_user(folder, checkpoints)
