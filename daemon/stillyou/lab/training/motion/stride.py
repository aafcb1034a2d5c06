"""From the image of a window to its mean stride: the same for one walker wherever the window begins.

A stride is held as harmonics: for each row of the image, the cosines and then the sines of `ORDERS` turns a stride.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stillyou.verifiers.motion.clocks import STEP
from stillyou.verifiers.motion.image import KNEE, MIRROR, NEUTRAL, RANGES
from stillyou.verifiers.motion.windows import LENGTH

HARMONICS, PHASES = 15, 32
ORDERS = torch.arange(1.0, HARMONICS + 1)
RATES = 0.62, 1.5, 128  # strides a second: the slowest, the fastest and how many are tried
SWAYING = 25  # samples over which the tempo is taken to be steady
FORWARD, UP, SPIN = 0, 2, slice(3, 6)  # rows

# The weight of each row: forward, sideways and up, for acceleration, rotation and the magnetic field.
WEIGHTS = torch.tensor([1.3, 1.7, 0.7, 2.8, 2.8, 4.8, 0.3, 0.3, 0.3])[:, None]
EMPHASIS = (ORDERS / 3) ** 0.35  # the fine detail is small, but tells most
FLATTENING = 0.8  # the power of each harmonic's size

# The signs that give the same stride begun on the other foot, and mirrored.
FOOT, SIDE = (1 - 2 * (ORDERS % 2)).repeat(2), torch.tensor(MIRROR).view(-1, 1)

_ANGLES = ORDERS[:, None] * torch.arange(PHASES) * (2 * math.pi / PHASES)
WAVES = torch.cat([_ANGLES.cos(), _ANGLES.sin()])  # from harmonics to the phases of one stride


class Strides(NamedTuple):
    harmonics: Tensor
    rates: Tensor  # strides a second


def shaped(harmonics: Tensor) -> Tensor:
    """Weighed, flattened, and free of its size. This is the stride's signature."""
    weighed = harmonics * (WEIGHTS[: harmonics.shape[1]] * EMPHASIS.repeat(2))
    power = weighed[..., :HARMONICS].square() + weighed[..., HARMONICS:].square()
    flat = weighed * (power + 1e-4).pow((FLATTENING - 1) / 2).repeat(1, 1, 2)
    return flat * (flat.square().sum((1, 2), keepdim=True) + 1e-9).rsqrt()


def readings(rows: int) -> Tensor:
    """The four ways to read one stride, as signs of its harmonics: as it is, from the other foot, mirrored, both."""
    foot, side = FOOT.expand(rows, -1), SIDE[:rows].expand(-1, len(FOOT))
    return torch.stack([foot * foot, foot, side, foot * side])


class Fold(nn.Module):
    """Finds the tempo, follows each step's bounce, and averages the strides. Nothing here is learned."""

    def __init__(self, planes: int) -> None:
        super().__init__()
        self.planes, (slowest, fastest, count) = planes, RATES
        self.rates = torch.logspace(math.log10(slowest), math.log10(fastest), count)
        self.ranges = torch.tensor(RANGES[:planes, 0]).repeat_interleave(3, 0)
        ticks = torch.arange(LENGTH) - (LENGTH - 1) / 2
        self.turns = self.rates[:, None] * ticks * (2 * math.pi * STEP / 1000)
        taper = torch.hann_window(LENGTH + 2, periodic=False)[1:-1].sqrt()
        self.taper = 2 * taper / taper.sum()
        self.nearby = (-0.5 * ((ticks[:, None] - ticks) / SWAYING) ** 2).exp()
        steps = self.turns.T[:, None] * ORDERS[1:8:2, None]  # a step is every second harmonic
        self.steps = torch.cat([steps.cos(), steps.sin()], dim=1).flatten(1) * taper[:, None]
        self.bounces = torch.stack([(2 * self.turns).cos(), (2 * self.turns).sin()], dim=1)

    def forward(self, images: Tensor) -> tuple[Strides, Tensor]:
        """Also each window's irregularity: the share of its motion that is not in its mean stride."""
        shade = (images[:, : self.planes].flatten(1, 2).float() - NEUTRAL) / (NEUTRAL - 1)
        rows = KNEE * shade / (1 + KNEE - shade.abs()) * self.ranges  # undoes `paint`
        power = (rows[:, FORWARD : UP + 1 : UP] @ self.steps).square().view(-1, 4, 4, len(self.rates)).sum(1)
        rate = power.sqrt().sum(1).argmax(1)

        # Each sample's place in its stride, counted from the top of a bounce.
        cosine, sine = ((rows[:, UP, None] * self.bounces[rate]) @ self.nearby).unbind(1)
        usual_cosine, usual_sine = cosine.mean(1, keepdim=True) + 1e-9, sine.mean(1, keepdim=True)
        lag = torch.atan2(sine * usual_cosine - cosine * usual_sine, cosine * usual_cosine + sine * usual_sine + 1e-12)
        angles = (self.turns[rate] - (lag + torch.atan2(usual_sine, usual_cosine)) / 2)[:, None] * ORDERS[:, None]
        tapered = rows * self.taper
        harmonics = torch.cat([tapered @ angles.cos().transpose(1, 2), tapered @ angles.sin().transpose(1, 2)], dim=2)

        weights = WEIGHTS[: 3 * self.planes, 0].square()
        regular = (harmonics.square().sum(2) @ weights) / ((tapered * rows).sum(2) @ weights + 1e-9)
        return Strides(harmonics, self.rates[rate]), (1 - regular).clamp(0, 1)
