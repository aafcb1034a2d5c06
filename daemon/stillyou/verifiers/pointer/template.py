"""A template: one row for each block of hops that it has learned, so that it shows how its owner's work varies.

An embedding holds each view's mean times its weight, and then the views' weights, so hops pool by addition. A row is
such a sum, from which no single hop can be recovered.
"""

import numpy as np

from stillyou.verifiers.pointer.views import VIEWS
from stillyou.verifiers.signal import Floats, Span

BLOCKS, HOPS_EACH = 32, 4  # rows at most, and the hops in a new one
LEASH = 0.5  # how far a template may stray from what was verified, as a share of its length

_MEANS, _WEIGHTS = slice(-len(VIEWS)), slice(-len(VIEWS), None)


def absorb(template: Floats | None, span: Span) -> Floats:
    """In a full template, the two neighbours that hold least are merged."""
    hops = span.embeddings[span.weights > 0]
    new = [block.sum(0) for block in np.array_split(hops, max(len(hops) // HOPS_EACH, 1))]
    blocks = np.array(new if template is None else [*template, *new], np.float32)
    while len(blocks) > BLOCKS:
        weights = blocks[:, _WEIGHTS].sum(1)
        at = int(np.argmin(weights[:-1] + weights[1:]))
        blocks[at] += blocks[at + 1]
        blocks = np.delete(blocks, at + 1, axis=0)
    return blocks


def follow(template: Floats, anchor: Floats, span: Span) -> Floats:
    """The span is added, and all blocks fade to make room for it."""
    followed = absorb(template, span)
    followed *= template[:, _WEIGHTS].sum() / followed[:, _WEIGHTS].sum()
    moved, verified = followed[:, _MEANS].sum(0), anchor[:, _MEANS].sum(0)
    return followed if np.linalg.norm(moved - verified) < LEASH * np.linalg.norm(verified) else template
