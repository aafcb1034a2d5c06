"""What is fitted once the encoder is fixed: the cohort and the head."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from stillyou.lab.metrics import Figures, error_rates
from stillyou.lab.progress import on_stderr
from stillyou.lab.training.keys.augment import vary
from stillyou.lab.training.keys.calibration import Typist, gallery_of
from stillyou.lab.training.keys.corpus import Corpus, into_hops
from stillyou.lab.training.loop import fit
from stillyou.verifiers.keys.cutter import HOP
from stillyou.verifiers.keys.scoring import FRAGMENTED, Scorer, crowd
from stillyou.verifiers.keys.settings import Settings
from stillyou.verifiers.signal import WINDOW, Span

COHORT = 128
ENROLLED = 2 * WINDOW  # hops
FEWEST_TO_TEST = (ENROLLED + WINDOW) * HOP + 1  # strokes
SAMPLED = 1200  # people behind the cohort and the head


@torch.no_grad()
def _embed(encoder: nn.Module, passages: Tensor) -> Tensor:
    """From passages by person, sitting and passage to embeddings by person, sitting and hop."""
    hops = into_hops(passages).flatten(2, 3)
    parts = on_stderr(torch.split(hops.flatten(0, 2), 64), "Embedding")
    return torch.cat([encoder(part) for part in parts]).view(*hops.shape[:3], -1).cpu()


def two_sittings(encoder: nn.Module, corpus: Corpus) -> Tensor:
    return _embed(encoder, vary(corpus.draw(SAMPLED, WINDOW // 2)))[..., :FRAGMENTED]


def cohort_of(sittings: Tensor) -> Tensor:
    """The centres of groups of like typists, found by k-means, so that the cohort holds no one person's template."""
    templates = normalize(sittings.sum(2).flatten(0, 1))
    centres = templates[torch.randperm(len(templates))[: min(COHORT, len(sittings) // 4)]]
    for _ in range(10):
        centres = normalize((0.01 * centres).index_add(0, (templates @ centres.T).argmax(1), templates))
    return centres


def train_head(head: nn.Module, cohort: Tensor, sittings: Tensor, steps: int, checkpoint: Path) -> None:
    """Each span meets its own template, its nearest rivals, and some at random that stand for all the others."""
    everyone, near, far = normalize(sittings.sum(2), dim=-1), min(16, len(sittings) - 1), 16
    stands_for = torch.tensor([1.0] * near + [len(sittings) / far] * far).log()

    def step() -> Tensor:
        side, hops = int(torch.randint(2, ())), 2 ** int(torch.randint(3, ()))
        people, first = torch.randperm(len(sittings))[:256, None], int(torch.randint(WINDOW - hops + 1, ()))
        spans, templates = normalize(sittings[people[:, 0], side, first : first + hops].sum(1)), everyone[:, 1 - side]
        nearest = (spans @ templates.T).scatter(1, people, 2).topk(1 + near).indices
        others = (people + torch.randint(1, len(templates), (len(people), far))) % len(templates)
        likeness = head((spans[:, None] - templates[torch.cat([nearest, others], 1)]).abs())
        scores = 18 * (
            likeness - torch.from_numpy(crowd(spans.numpy(), cohort.numpy().T, Settings().crowd_sharpness))[:, None] / 2
        )
        rivals = (scores[:, 1:] + stands_for).logsumexp((0, 1)) - math.log(len(people) * len(templates) / 200)
        return softplus(rivals - scores[:, 0]).mean()

    fit(head, step, torch.optim.AdamW(head.parameters(), 5e-4, weight_decay=1), steps, checkpoint)


def typists(encoder: nn.Module, aside: Corpus) -> list[Typist]:
    """People whom nothing else has seen, each in two made-up sittings."""
    weights = np.ones(ENROLLED, np.float32)
    sittings = _embed(encoder, vary(_enrolled_and_later(aside))).numpy()
    return [Typist(Span(enrolled, weights), Span(later, weights)) for enrolled, later in sittings]


def measure(encoder: nn.Module, scorer: Scorer, aside: Corpus) -> Figures:
    """Equal error rates with each person's first 768 strokes enrolled and 48 later ones tested."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        enrolled, later = _embed(encoder, _enrolled_and_later(aside)).numpy().swapaxes(0, 1)
    gallery = gallery_of(scorer, [Span(own, np.ones(ENROLLED, np.float32)) for own in enrolled])
    spans = later.reshape(len(aside), WINDOW, 2, -1).sum(2)
    weights = np.full(spans.shape[:2], 2, np.float32)
    own = scorer.ratio(gallery, spans, weights)
    offsets = range(1, min(len(aside), 50))
    others = np.concatenate(
        [scorer.ratio(gallery, np.roll(spans[:, ::4], by, 0), weights[:, ::4]) for by in offsets], 1
    )
    return error_rates(zip(own, others, strict=True))


def _enrolled_and_later(corpus: Corpus) -> Tensor:
    """Each person's first ENROLLED hops as one sitting, and two later windows as another."""
    later = Corpus(corpus.strokes, corpus.starts + ENROLLED * HOP, corpus.lengths - ENROLLED * HOP)
    people = torch.arange(len(corpus), device=corpus.starts.device)
    first = corpus.passages(people, torch.zeros_like(people), ENROLLED).unfold(1, 1 + WINDOW * HOP, WINDOW * HOP).mT
    return torch.stack([first, later.passages(people, torch.rand(len(people), 2, device=people.device), WINDOW)], 1)
