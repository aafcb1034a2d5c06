"""How well one hop's embedding tells which letters the hop holds, to someone who has the model and other typing.

python benchmarks/typing_privacy.py TABLE [MODEL_FOLDER]
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stillyou.messages.keys import Keys
from stillyou.verifiers.keys import load
from stillyou.verifiers.keys.cutter import stack
from stillyou.verifiers.keys.keymap import KEYS
from stillyou.verifiers.keys.verifier import cut_whole
from stillyou.verifiers.model import Model

PEOPLE = 400  # half to teach the probe, and half to test it
LETTERS = [KEYS[code] for code in range(ord("A"), ord("Z") + 1)]


def embeddings_and_letters(signal, people):
    hops = [hop for rows in people for hop in cut_whole(Keys(**rows[["code", "down", "up"]].to_dict("list")))]
    signal.assess(hops)
    hops = [hop for hop in hops if hop.weight]
    return signal.embed(hops), (stack(hops)[:, 1:, :1] == LETTERS).any(1).astype(np.float32)


def main(table, signal):
    people = [rows for _, rows in islice(table.groupby("subject"), PEOPLE)]
    taught, tested = (embeddings_and_letters(signal, people[first::2]) for first in (1, 0))
    network = MLPRegressor(hidden_layer_sizes=[256], max_iter=40, early_stopping=True, random_state=0)
    probe = make_pipeline(StandardScaler(), network).fit(*taught)
    guess, truth = probe.predict(tested[0]), tested[1]
    blind = taught[1].mean(0) > 0.5
    print(f"{len(truth)} hops; mean AUC over the letters {roc_auc_score(truth, guess):.2f} (chance: 0.50)")
    print(f"right about a letter: {np.mean((guess > 0.5) == truth):.1%} (blind: {np.mean(blind == truth):.1%})")
    print(f"right about all 26: {np.mean(((guess > 0.5) == truth).all(1)):.2%} of hops")


if __name__ == "__main__":
    main(pd.read_parquet(sys.argv[1]), load(Model.load(Path(sys.argv[2])) if sys.argv[2:] else None).signal)
