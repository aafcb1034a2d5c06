"""Signatures by their power spectra and principal components, with a threshold for each user."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances

from stillyou.lab.answers import Sample, signers
from stillyou.lab.metrics import Figures, Trial, error_rates, rates_at
from stillyou.verifiers.answers import Array

BANDS = 11
COMPONENTS = (3, 33)
REFERENCES = [0, 3, 6, 10, 13, 16]  # three from each sitting
LENGTH = 1024  # of the transform, which pads a signature with zeros


def spectrum(sample: Sample) -> Array:
    """The power of x, y and pressure, each averaged into 11 equal bands."""
    signals = np.array([sample[name] for name in ("x", "y", "pressure")], float)
    power = np.abs(np.fft.rfft(signals - signals.mean(1, keepdims=True), LENGTH)) ** 2
    return np.concatenate([band.mean(1) for band in np.array_split(power, BANDS, axis=1)])


def scores(references: Array, tested: Array) -> tuple[Array, Array]:
    """The distance to the nearest reference over the widest between two; then the same against the user's threshold.

    That threshold is the references' largest distance to their own nearest neighbour, on the same scale.
    """
    among = pairwise_distances(references)
    nearest = pairwise_distances(tested, references).min(1) / among.max()
    threshold = np.sort(among)[:, 1].max() / among.max()
    return -nearest, 1 - nearest / threshold


def spectra(table: pd.DataFrame) -> Figures:
    """Six references against skilled forgeries. The components come from everyone's references."""
    people = [[np.log([spectrum(sample) for sample in side]) for side in signer] for signer in signers(table)]
    figures: Figures = {}
    for count in COMPONENTS:
        pca = PCA(count, svd_solver="full").fit(np.concatenate([genuine[REFERENCES] for genuine, _ in people]))
        plain: list[Trial] = []
        personal: list[Trial] = []
        for genuine, forged in people:
            references = pca.transform(genuine[REFERENCES])
            own, other = (
                scores(references, pca.transform(side)) for side in (np.delete(genuine, REFERENCES, 0), forged)
            )
            plain.append((own[0], other[0]))
            personal.append((own[1], other[1]))
        figures |= error_rates(plain, f"components_{count}_") | rates_at(0, personal, f"components_{count}_")
    return figures
