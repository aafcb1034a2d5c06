"""TypeNet II as published: five features, the LSTM's last state, and a loss on pairs."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, normalize, pad

from stillyou.lab.training.keys.corpus import Corpus, into_hops
from stillyou.lab.training.keys.network import text_facts
from stillyou.lab.training.loop import fit
from stillyou.verifiers.keys.keymap import EMPTY, KEY_COUNT, KEYS, UNKNOWN
from stillyou.verifiers.keys.scoring import FRAGMENTED


class PaperEncoder(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        legacy = {key: code for code, key in reversed(KEYS.items()) if isinstance(code, int) and key > UNKNOWN}
        self.codes = nn.Buffer(torch.tensor([legacy.get(key, 0) / 255 for key in range(KEY_COUNT)]))
        self.lstm, self.dense = nn.LSTM(5, 128), nn.Sequential(nn.Dropout(0.5), nn.Linear(128, size))

    def forward(self, strokes: Tensor) -> Tensor:
        strokes = strokes.transpose(0, 1)
        key, hold, interval = strokes[1:, :, 0].long(), strokes[..., 1] / 1000, strokes[1:, :, 2] / 1000
        flight, timed = interval - hold[:-1], (interval >= 0).float()
        features = [self.codes[key], hold[1:], flight * timed, interval * timed, (flight + hold[1:]) * timed]
        present = (key != EMPTY).float()
        last = present - pad(present[1:], (0, 0, 0, 1))
        embedding = self.dense((self._states(torch.stack(features, -1)) * last[..., None]).sum(0))
        # Embeddings are compared as unit vectors. With a constant among its values, that loses nothing of one.
        return torch.cat([pad(embedding, (0, 1), value=1.0), text_facts(strokes)], 1)

    def _states(self, features: Tensor) -> Tensor:
        """The LSTM, with dropout on its recurrent state."""
        inputs, recurrent, *biases = self.lstm.parameters()
        weights = [inputs, recurrent * dropout(torch.ones_like(recurrent[0]), 0.2, self.training), *biases]
        start = features.new_zeros(1, features.shape[1], 128)
        with warnings.catch_warnings(action="ignore"):  # that the weights are no longer one block of memory
            return torch.lstm(features, [start, start], weights, True, 1, 0.0, self.training, False, False)[0]


def train_paper(corpus: Corpus, size: int, steps: int, batch: int, checkpoint: Path) -> tuple[nn.Module, nn.Module]:
    """An encoder and its head, from `batch` pairs a step of 48 keys each, half of them by one person."""
    encoder = PaperEncoder(size)
    head = nn.Sequential(nn.Linear(size + 1, 128), nn.ReLU(), nn.Linear(128, 1), nn.Flatten(0))
    learned = nn.ModuleList([encoder, head]).to(corpus.strokes.device)

    def step() -> Tensor:
        hops = into_hops(corpus.draw(batch, 1))
        pairs = normalize(encoder(hops.flatten(0, 3))[:, :FRAGMENTED].unflatten(0, (-1, 2, 2)).sum(2), dim=-1)
        same = torch.arange(len(pairs), device=pairs.device) % 2 == 0
        second = torch.where(same[:, None], pairs[:, 1], pairs[:, 1].roll(1, 0))
        return binary_cross_entropy_with_logits(head((pairs[:, 0] - second).abs()), same.float())

    fit(learned, step, torch.optim.NAdam(learned.parameters(), 0.001), steps, checkpoint, lambda _: 1.0)
    return encoder, head
