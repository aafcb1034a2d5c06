"""A template: sums over the hops that it has learned, from which no single hop can be recovered."""

import numpy as np

from stillyou.verifiers.signal import Floats, Span

# After the weighted sum of the embeddings come these sums over hops, and over pairs of different hops.
_WEIGHT, _SQUARED_WEIGHT, _ENERGY, _AGREEMENT = range(-4, 0)


def absorb(template: Floats | None, span: Span, size: int) -> Floats:
    """`size` counts the values of an embedding that describe the typist."""
    hops = span.weights[:, None] * span.embeddings
    if template is None:
        template = np.zeros(hops.shape[1] - _WEIGHT, np.float32)
    known, new, energy = template[:size], hops[:, :size].sum(0), np.square(hops[:, :size]).sum()
    sums = span.weights.sum(), span.weights @ span.weights, energy, (2 * known + new) @ new - energy
    return template + np.concatenate([hops.sum(0), sums], dtype=np.float32)


def follow(template: Floats, anchor: Floats, span: Span, rate: float, leash: float) -> Floats:
    """Only the mean moves: a span that was chosen for fitting well would flatter the owner's steadiness."""
    moved, verified = template.copy(), anchor[:_WEIGHT]
    target = span.weights @ span.embeddings * (template[_WEIGHT] / span.weights.sum())
    away = (1 - rate) * template[:_WEIGHT] + rate * target - verified
    moved[:_WEIGHT] = verified + away * min(1, leash * np.linalg.norm(verified) / (np.linalg.norm(away) + 1e-9))
    return moved


def pooled(templates: Floats) -> tuple[Floats, Floats]:
    """The sum of each template's embeddings, and their weight."""
    return templates[..., :_WEIGHT], templates[..., _WEIGHT]


def steadiness(templates: Floats, usual: float) -> Floats:
    """The correlation of two hops of each owner, drawn towards a usual value while there are few."""
    weight, squared = templates[..., _WEIGHT], templates[..., _SQUARED_WEIGHT]
    pairs = np.maximum(weight * weight - squared, 1e-3)
    seen = np.clip(templates[..., _AGREEMENT] * squared / (pairs * templates[..., _ENERGY] + 1e-9), 0, 1)
    drawn: Floats = usual + (seen - usual) * np.maximum(weight - 1, 0) / (weight + 4)
    return drawn
