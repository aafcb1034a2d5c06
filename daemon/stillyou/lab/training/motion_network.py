"""The motion encoder: CNN-SACA, and beside it the shape of the mean stride."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from stillyou.verifiers.motion.clocks import STEP
from stillyou.verifiers.motion.image import KNEE, MIRROR, NEUTRAL, RANGES
from stillyou.verifiers.motion.signal import GAITS
from stillyou.verifiers.motion.windows import LENGTH

CHANNELS = (32, 48, 64, 96, 128)
WIDTH = 64
NETWORK_SHARE = 0.35  # of a similarity; the stride has the rest


class ChannelAttention(nn.Module):
    """One MLP over the average-pooled and the max-pooled map, summed."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(channels, channels // 4), nn.ReLU(), nn.Linear(channels // 4, channels))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.sigmoid(self.mlp(maps.mean((2, 3))) + self.mlp(maps.amax((2, 3))))[:, :, None, None]


class SpatialAttention(nn.Module):
    """The channel maximum, the channel mean and a 1×1 convolution, reduced by one convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, 1, 1)
        self.reduce = nn.Conv2d(3, 1, (1, 7), padding=(0, 3))

    def forward(self, maps: Tensor) -> Tensor:
        views = torch.cat([maps.amax(1, keepdim=True), maps.mean(1, keepdim=True), self.mix(maps)], dim=1)
        return torch.sigmoid(self.reduce(views))


def _convolution(inputs: int, outputs: int, taps: int, stride: int = 1, rows: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, (rows, taps), (1, stride), (0, taps // 2), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class CnnSaca(nn.Module):
    """Images (colours × axes × time, 0–255) to embeddings. It is blind to the colours after the first `planes`."""

    def __init__(self, planes: int, attention: bool = True) -> None:
        super().__init__()
        self.planes = planes
        first, second, third, fourth, fifth = CHANNELS
        self.first = _convolution(planes, first, 7, stride=2, rows=3)
        self.early = nn.ModuleList([SpatialAttention(first), ChannelAttention(first)] if attention else [])
        self.others = nn.Sequential(
            _convolution(first, second, 5, stride=2),
            _convolution(second, third, 5, stride=2),
            _convolution(third, fourth, 5),
            _convolution(fourth, fifth, 3),
        )
        self.late = nn.ModuleList([ChannelAttention(fifth), SpatialAttention(fifth)] if attention else [])
        self.project = nn.Sequential(
            nn.BatchNorm1d(fifth), nn.Linear(fifth, WIDTH, bias=False), nn.BatchNorm1d(WIDTH, affine=False)
        )

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The embeddings, and the gates named by `ATTENTION`."""
        maps, gates = (images[:, : self.planes].float() - NEUTRAL) / 32, []
        for convolutions, attentions in ((self.first, self.early), (self.others, self.late)):
            maps = convolutions(maps)
            for attention in attentions:
                gates.append(attention(maps))
                maps = maps * gates[-1]
        return normalize(self.project(maps.mean((2, 3)))), gates


class Stride(nn.Module):
    """The harmonics of the stride on each axis, whatever its tempo, its size and where the window begins.

    Nothing here is learned, so it holds for phones and placements that no training set had.
    """

    RATES = 0.62, 1.5, 128  # strides a second: the slowest, the fastest and how many are tried
    HARMONICS = 10
    WEIGHTS = (1.0, 2.0, 0.7, 2.8, 2.8, 5.6)  # of acceleration and rotation: forward, sideways, up
    FLATTENING = 0.8  # the power of each harmonic's size

    def __init__(self) -> None:
        super().__init__()
        slowest, fastest, count = self.RATES
        self.rates = nn.Buffer(torch.logspace(math.log10(slowest), math.log10(fastest), count))
        self.orders = nn.Buffer(torch.arange(1.0, self.HARMONICS + 1))
        self.radians = nn.Buffer((torch.arange(LENGTH) - (LENGTH - 1) / 2) * (2 * math.pi * STEP / 1000))
        self.taper = nn.Buffer(torch.hann_window(LENGTH + 2, periodic=False)[1:-1].sqrt())
        self.scales = torch.tensor(self.WEIGHTS)[:, None] * torch.tensor(RANGES[:2, 0]).repeat_interleave(3, 0)

    def _waves(self, orders: Tensor) -> Tensor:
        """Rates × time × (cosines, then sines)."""
        angles = self.rates[:, None, None] * self.radians[:, None] * orders
        return torch.cat([angles.cos(), angles.sin()], dim=2) * self.taper[:, None]

    def forward(self, images: Tensor) -> Tensor:
        shade = (images[:, :2].flatten(1, 2).float() - NEUTRAL) / (NEUTRAL - 1)
        rows = KNEE * shade / (1 + KNEE - shade.abs()) * self.scales  # undoes `paint`
        steps = self._waves(self.orders[1:8:2]).permute(1, 2, 0).flatten(1)  # a step is every second harmonic
        power = (rows[:, 0:3:2] @ steps).square().view(-1, 4, 4, len(self.rates)).sum(1)
        rate = power.sqrt().sum(1).argmax(1)
        cosine, sine = torch.split(rows @ self._waves(self.orders)[rate], self.HARMONICS, dim=2)
        start = torch.atan2(sine[:, 2:3, 1:2], cosine[:, 2:3, 1:2] + 1e-9) / 2 * self.orders  # the top of a bounce
        flatten = (cosine.square() + sine.square() + 1e-6).pow((self.FLATTENING - 1) / 2)
        aligned = [cosine * start.cos() + sine * start.sin(), sine * start.cos() - cosine * start.sin()]
        return normalize(torch.cat([(part * flatten).flatten(1) for part in aligned], dim=1))

    def readings(self) -> Tensor:
        """The signs that make the same stride of another: begun on the other foot, mirrored, or both."""
        foot = (1 - 2 * (self.orders % 2)).expand(6, -1)
        mirror = torch.tensor(MIRROR[:2]).view(6, 1).expand_as(foot)
        return torch.stack([foot * foot, foot, mirror, foot * mirror]).flatten(1).repeat(1, 2)


class Encoder(nn.Module):
    """Both as one vector, and the odds of each gait.

    The similarity of two vectors is their greatest product over the `readings` of one.
    """

    def __init__(self, network: CnnSaca, share: float = NETWORK_SHARE) -> None:
        super().__init__()
        self.network, self.stride, self.share = network, Stride(), share
        self.fixed = nn.Buffer((self.readings().amin(0) > 0).float())
        self.gait = nn.Linear(WIDTH + 3 * 6 * Stride.HARMONICS, len(GAITS))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        learned, gates = self.network(images)
        parts = [self.share**0.5 * learned, (1 - self.share) ** 0.5 * self.stride(images)]
        vectors = torch.cat(parts, dim=1)
        return vectors, self.gait(self.gait_features(vectors)).softmax(1), *(gate.flatten(1) for gate in gates)

    def gait_features(self, vectors: Tensor) -> Tensor:
        """What is the same in every reading, and the size of each harmonic."""
        cosine, sine = torch.split(vectors[:, WIDTH:], 6 * Stride.HARMONICS, dim=1)
        return torch.cat([vectors * self.fixed, (cosine.square() + sine.square()).sqrt()], dim=1)

    def readings(self) -> Tensor:
        return nn.functional.pad(self.stride.readings(), (WIDTH, 0), value=1.0)
