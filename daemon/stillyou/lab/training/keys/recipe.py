"""How the shipped encoder is trained: a short span must find its person's other sitting among everyone's."""

import copy
import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, normalize, softplus

from stillyou.lab.training.keys.augment import disguise, shorten, vary
from stillyou.lab.training.keys.corpus import Corpus, into_hops
from stillyou.lab.training.keys.network import Encoder
from stillyou.lab.training.loop import fit
from stillyou.lab.training.muon import Muon
from stillyou.verifiers.keys.keymap import EMPTY

SITTING = 6  # hops
SPANS = {1: 0.3, 2: 0.5, SITTING: 0.2}  # hops that are pooled, and their share of the loss
RIVALS = 0.4  # the share of a batch's people that a span must beat
RATE = 0.006


class SetLoss(nn.Module):
    """Each span against its own template must beat every wrong pair of the batch, so one threshold suits everyone."""

    def __init__(self) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.tensor([12.0, 16.0, 20.0]).log())

    def forward(self, embeddings: Tensor, hops: Tensor) -> Tensor:
        """For hops by person, sitting and hop, and their embeddings in one row each."""
        weights = (hops[..., 1:, 0] != EMPTY).float().mean(-1, True)
        embeddings = embeddings[:, :-1].reshape(*hops.shape[:3], -1) * weights
        templates = normalize(embeddings.sum(2), dim=-1).flip(1).permute(1, 2, 0)
        own = torch.eye(len(hops), device=hops.device, dtype=torch.bool)
        loss = hops.new_zeros(())
        for (length, share), sharpness in zip(SPANS.items(), self.sharpness.exp(), strict=True):
            spans = normalize(torch.unflatten(embeddings, 2, (-1, length)).sum(3), dim=-1)
            scores = sharpness * spans.permute(2, 1, 0, 3) @ templates
            rivals = scores.masked_fill(own, -1e4).logsumexp((2, 3))[..., None] + math.log(RIVALS / len(hops))
            loss = loss + share * softplus(rivals - scores.diagonal(0, 2, 3)).mean()
        return loss


def train_encoder(corpus: Corpus, size: int, steps: int, batch: int, checkpoint: Path) -> Encoder:
    encoder, loss = Encoder(size), SetLoss()
    learned = nn.ModuleList([encoder, loss]).to(corpus.strokes.device)

    def step() -> Tensor:
        hops = _batch(corpus, batch)
        return loss.forward(encoder(hops.flatten(0, 2)), hops)

    matrices = {p: None for name, p in encoder.named_parameters() if p.ndim == 2 and "key" not in name}
    others = [p for p in learned.parameters() if p not in matrices]
    optimizers = Muon(list(matrices), RATE, 0.1), torch.optim.Adam(others, RATE, (0.9, 0.98))
    fit(learned, step, optimizers, steps, checkpoint, lambda done: min(1, 0.01 + done / 0.03, (1 - done) / 0.8))
    return encoder


def fine_tune(encoder: Encoder, corpus: Corpus, steps: int, batch: int, checkpoint: Path) -> None:
    """Adapt an encoder to new people. It is held near what it was, so that its head and cohort still fit."""
    before, loss = copy.deepcopy(encoder).eval().requires_grad_(False), SetLoss()
    learned = nn.ModuleList([encoder, loss]).to(corpus.strokes.device)

    def step() -> Tensor:
        encoder.norm.eval(), encoder.centre.eval()  # a few people must not move the population's centre
        hops = _batch(corpus, batch)
        embeddings = encoder(hops.flatten(0, 2))
        return loss.forward(embeddings, hops) + 3 * mse_loss(embeddings, before(hops.flatten(0, 2)))

    fit(learned, step, torch.optim.Adam(learned.parameters(), 3e-4), steps, checkpoint)


def _batch(corpus: Corpus, people: int) -> Tensor:
    return shorten(into_hops(vary(disguise(corpus.draw(people, SITTING // 2)))).flatten(2, 3))
