"""How the shipped encoder is trained: a short span must find its person's other sitting among everyone's."""

import copy
import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, softplus

from stillyou.lab.training.keys.augment import disguise, one_sided, shorten, vary
from stillyou.lab.training.keys.corpus import Corpus, into_hops
from stillyou.lab.training.keys.network import Encoder
from stillyou.lab.training.loop import fit
from stillyou.lab.training.muon import Muon
from stillyou.verifiers.keys.keymap import EMPTY
from stillyou.verifiers.keys.scoring import FRAGMENTED

SITTING = 6  # hops
SPANS = {1: 0.3, 2: 0.5, SITTING: 0.2}  # hops that are pooled, and their share of the loss
CHOICE = 4  # passages that are drawn for each one that is used
RIVALS = 50  # strangers whom a span must beat
RATE, RATE_TO_GO_ON = 0.006, 0.0008  # from random weights, and from trained ones
WAY_BACK = 0.4


class SetLoss(nn.Module):
    """Each span against its own template must beat the wrong pairs of the batch, so one threshold suits everyone.

    A short embedding counts for less, for its owner and against others. So its length learns to say how much it tells.
    """

    def __init__(self) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.tensor([22.0, 25.0, 27.0]).log())
        self.noise = nn.Parameter(torch.tensor([-0.2, -0.8, -1.6]))  # the log of its energy, in each span
        self.middle = nn.Parameter(torch.tensor([0.4, 0.5, 0.5]))  # between an owner's cosine and a stranger's

    def forward(self, embeddings: Tensor, hops: Tensor) -> Tensor:
        """For hops by person, sitting and hop, and their embeddings in one row each."""
        weights = (hops[..., 1:, 0] != EMPTY).float().mean(-1, True)
        embeddings = embeddings[:, :FRAGMENTED].reshape(*hops.shape[:3], -1) * weights
        noises = self.noise.exp()
        templates, certain = (each.permute(1, 2, 0) for each in _shrunk(embeddings.mean(2).flip(1), noises[-1]))
        own = torch.eye(len(hops), device=hops.device, dtype=torch.bool)
        loss = hops.new_zeros(())
        for at, (length, share) in enumerate(SPANS.items()):
            pooled = torch.unflatten(embeddings, 2, (-1, length)).mean(3)
            spans, sure = _shrunk(pooled.permute(2, 1, 0, 3), noises[at])
            scores = self.sharpness[at].exp() * (spans @ templates - self.middle[at] * sure * certain)
            rivals = scores.masked_fill(own, -1e4).logsumexp((2, 3))[..., None] + math.log(RIVALS / len(hops) ** 2)
            loss = loss + share * softplus(rivals - scores.diagonal(0, 2, 3)).mean()
        return loss


def _shrunk(embeddings: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Vectors that are the nearer to unit length the more they stand out from the noise, and their squared lengths."""
    vectors = embeddings * ((embeddings.square().mean(-1, True) + noise) * embeddings.shape[-1]).rsqrt()
    return vectors, vectors.square().sum(-1, True)


def train_encoder(
    encoder: Encoder, corpus: Corpus, steps: int, batch: int, checkpoint: Path, rate: float = RATE
) -> None:
    loss = SetLoss()
    learned = nn.ModuleList([encoder, loss]).to(corpus.strokes.device)

    def step() -> Tensor:
        hops = _batch(corpus, batch)
        return loss.forward(encoder(hops.flatten(0, 2)), hops)

    matrices = {p: None for name, p in encoder.named_parameters() if p.ndim == 2 and "key" not in name}
    others = [p for p in learned.parameters() if p not in matrices]
    optimizers = Muon(list(matrices), rate, 0.1), torch.optim.Adam(others, rate, (0.9, 0.98))
    fit(learned, step, optimizers, steps, checkpoint, lambda done: min(1, 0.01 + done / 0.03, (1 - done) / 0.8))


def train_further(encoder: Encoder, corpus: Corpus, steps: int, batch: int, checkpoint: Path) -> None:
    """Go on from trained weights, and then part of the way back: that keeps what small batches would forget."""
    base = copy.deepcopy(encoder.state_dict())
    train_encoder(encoder, corpus, steps, batch, checkpoint, RATE_TO_GO_ON)
    for name, values in encoder.state_dict().items():
        if values.is_floating_point():
            values.lerp_(base[name].to(values.device), WAY_BACK)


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
    passages = one_sided(corpus.draw(people, CHOICE * SITTING // 2), SITTING // 2)
    return shorten(into_hops(vary(disguise(passages))).flatten(2, 3))
