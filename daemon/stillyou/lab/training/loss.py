"""Losses that teach an encoder to tell people apart."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize


def margin_softmax(cosines: Tensor, people: Tensor, scale: float, margin: float) -> Tensor:
    """Each row must be closer to its own person's column than to any other, by a margin."""
    own = people[:, None] == torch.arange(cosines.shape[1], device=cosines.device)
    return cross_entropy(scale * (cosines.float() - margin * own), people)


class MarginSoftmax(nn.Module):
    """Additive-margin softmax against one learned centre for each person."""

    def __init__(self, width: int, people: int, scale: float = 20.0, margin: float = 0.1) -> None:
        super().__init__()
        self.centres = nn.Parameter(0.1 * torch.randn(people, width))
        self.scale, self.margin = scale, margin

    def forward(self, embeddings: Tensor, people: Tensor) -> Tensor:
        return margin_softmax(normalize(embeddings) @ normalize(self.centres).T, people, self.scale, self.margin)
