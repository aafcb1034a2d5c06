"""A loss that teaches an encoder to tell people apart."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def margin_softmax(cosines: Tensor, people: Tensor, scale: float, margin: float) -> Tensor:
    """Each row must be closer to its own person's column than to any other, by a margin."""
    own = people[:, None] == torch.arange(cosines.shape[1], device=cosines.device)
    return cross_entropy(scale * (cosines.float() - margin * own), people)
