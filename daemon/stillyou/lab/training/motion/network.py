"""The motion encoder: CNN-SACA on the image of the mean stride, and beside it that stride's signature.

Nobody knows which foot began a stride, or which way round the phone sits. So a vector has four parts, which keep or
change their sign with the foot and with the mirror, and two vectors are compared under the best of these `readings`.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from stillyou.lab.training.motion.stride import HARMONICS, PHASES, SIDE, WAVES, Fold, Strides, readings, shaped
from stillyou.verifiers.motion.signal import GAITS

CHANNELS = (32, 48, 64, 64, 48)
PARTS = (22, 10, 12, 20)  # of the network's vector: the same in all readings, turned by the foot, the mirror, or either
SIGNS = torch.tensor([[1.0, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])  # readings × parts
SIGNATURE = 56  # values that are kept of the stride's signature
NETWORK_SHARE = 0.3  # of a similarity; the signature has the rest


class Convolution(nn.Module):
    """Around the stride, whose end joins its beginning. Maps are windows × phases × channels."""

    def __init__(self, inputs: int, outputs: int, phases: int, taps: int = 3, step: int = 1) -> None:
        super().__init__()
        around = torch.arange(0, phases, step)[:, None] + torch.arange(taps) - taps // 2
        self.taps = nn.Buffer(around.ravel() % phases)
        self.kernel, self.phases = nn.Linear(taps * inputs, outputs, bias=False), phases // step

    def forward(self, maps: Tensor) -> Tensor:
        patches = maps.index_select(1, self.taps).view(-1, self.kernel.in_features)
        return self.activate(self.kernel(patches)).view(-1, self.phases, self.kernel.out_features)

    def activate(self, sums: Tensor) -> Tensor:
        return sums


class Layer(Convolution):
    def __init__(self, inputs: int, outputs: int, phases: int, taps: int = 3, step: int = 1) -> None:
        super().__init__(inputs, outputs, phases, taps, step)
        self.norm = nn.BatchNorm1d(outputs)

    def activate(self, sums: Tensor) -> Tensor:
        return torch.relu(self.norm(sums))


class ChannelAttention(nn.Module):
    """One MLP over the average-pooled and the max-pooled map, summed."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(channels, channels // 4), nn.ReLU(), nn.Linear(channels // 4, channels))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.sigmoid(self.mlp(maps.mean(1)) + self.mlp(maps.max(1).values))[:, None]


class SpatialAttention(nn.Module):
    """The channel maximum, the channel mean and a 1×1 convolution, reduced by one convolution."""

    def __init__(self, channels: int, phases: int) -> None:
        super().__init__()
        self.mix, self.reduce = nn.Linear(channels, 1), Convolution(3, 1, phases)

    def forward(self, maps: Tensor) -> Tensor:
        views = torch.cat([maps.max(2, keepdim=True).values, maps.mean(2, keepdim=True), self.mix(maps)], dim=2)
        return torch.sigmoid(self.reduce(views))


class CnnSaca(nn.Module):
    """Strides to vectors. It sees each stride and its mirror image, and its tempo as one more row."""

    def __init__(self, planes: int, attention: bool = True) -> None:
        super().__init__()
        self.planes, half, quarter = planes, PHASES // 2, PHASES // 4
        first, second, third, fourth, fifth = CHANNELS
        self.first = Layer(3 * planes + 1, first, PHASES, taps=7, step=2)
        self.early = nn.ModuleList([SpatialAttention(first, half), ChannelAttention(first)] if attention else [])
        self.others = nn.Sequential(
            Layer(first, second, half),
            Layer(second, third, half, step=2),
            Layer(third, fourth, quarter),
            Layer(fourth, fifth, quarter),
        )
        self.late = nn.ModuleList([ChannelAttention(fifth), SpatialAttention(fifth, quarter)] if attention else [])
        self.norm = nn.BatchNorm1d(fifth)
        step = (fifth * quarter + 3 * planes * PHASES) // 2  # the last maps and the image itself, over one step
        self.parts = nn.ModuleList(nn.Linear(step, part, bias=False) for part in PARTS)
        self.readings = SIGNS.repeat_interleave(torch.tensor(PARTS), dim=1)

    def forward(self, strides: Strides) -> tuple[Tensor, list[Tensor]]:
        """The vectors, and the gates named by `ATTENTION`."""
        rows = 3 * self.planes
        image = shaped(strides.harmonics) @ (WAVES * (2 * rows) ** 0.5)
        images = torch.stack([image, image * SIDE[:rows]], dim=1).view(-1, rows, PHASES).transpose(1, 2)
        tempo = (5 * strides.rates.log())[:, None].expand(-1, 2 * PHASES).reshape(-1, PHASES, 1)
        maps, gates = torch.cat([images, tempo], dim=2), []
        for convolutions, attentions in ((self.first, self.early), (self.others, self.late)):
            maps = convolutions(maps)
            for attention in attentions:
                gates.append(attention(maps))
                maps = maps * gates[-1]
        maps = self.norm(maps.reshape(-1, CHANNELS[-1])).view(-1, 4, PHASES // 8 * CHANNELS[-1])
        steps = torch.cat([maps, images.reshape(-1, 4, rows * PHASES // 2)], dim=2)  # both, in both mirror images
        mixed = (SIGNS @ steps).unbind(1)
        vectors = torch.cat([part(view) for part, view in zip(self.parts, mixed, strict=True)], dim=1)
        return normalize(vectors), [gate[::2].flatten(1) for gate in gates]


def signature(strides: Strides) -> Tensor:
    """Of acceleration and rotation alone."""
    return shaped(strides.harmonics[:, :6]).flatten(1)


def similarities(vectors: Tensor, signs: Tensor) -> Tensor:
    return ((vectors * signs[:, None]) @ vectors.T).max(0).values


class Encoder(nn.Module):
    """Images of windows (colours × axes × time, 0–255) to vectors, the odds of each gait, and irregularity."""

    def __init__(self, network: CnnSaca, examples: Strides, share: float = NETWORK_SHARE) -> None:
        """Of the signature, it keeps the directions in which the examples differ most."""
        super().__init__()
        self.fold, self.network, self.share = Fold(network.planes), network, share
        signs, signatures = readings(6).flatten(1), signature(examples)
        _, directions = torch.linalg.eigh((signatures.T @ signatures) * (signs.T @ signs == len(signs)))
        self.basis = directions[:, -SIGNATURE:]  # each lies within one part, so it has that part's signs
        self.readings = torch.cat([network.readings, signs[:, self.basis.abs().argmax(0)]], dim=1)
        self.fixed = (self.readings.amin(0) > 0).float()
        self.gait = nn.Linear(len(self.fixed) + 6 * HARMONICS + 1, len(GAITS))

    def embed(self, strides: Strides) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The vectors, what a gait is told by, and the network's gates."""
        (learned, gates), shape = self.network(strides), signature(strides)
        vectors = torch.cat([self.share**0.5 * learned, (1 - self.share) ** 0.5 * normalize(shape @ self.basis)], dim=1)
        sizes = shape.view(-1, 6, 2, HARMONICS).square().sum(2).sqrt().flatten(1)
        return vectors, torch.cat([vectors * self.fixed, sizes, strides.rates[:, None]], dim=1), gates

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        strides, irregularity = self.fold(images)
        vectors, features, gates = self.embed(strides)
        return vectors, self.gait(features).softmax(1), irregularity, *gates
