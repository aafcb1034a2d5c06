"""Batches for the motion encoder: two windows each of many made-up walkers.

A hundred real people are too few, so each pair's gait is first changed into a new one, alike for both windows.
Then each window alone gets what varies for one person: pace, vigour, and where and how the phone sits.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from stillyou.lab.training.motion_data import Windows
from stillyou.verifiers.motion.image import MIRROR, RANGES, paint
from stillyou.verifiers.motion.windows import LENGTH, STEP

LONG = 264  # samples in a training window: room to play it faster
RIPPLES = 8  # terms of a random filter


@dataclass(frozen=True)
class Spread:
    """Deviations of random changes; those of sizes and tempo are of their logarithms."""

    new_tempo: float = 0.08
    new_sizes: float = 0.12
    new_phases: float = 0.6
    unchanged: float = 0.15  # the share of walkers that stay as they were recorded
    backwards: float = 0.5
    tempo: float = 0.07
    vigour: float = 0.15
    colour: float = 0.03
    heading: float = 0.4  # radians
    tilt: float = 0.08
    shift: float = 0.04  # metres
    missing: float = 0.05  # the share without a gyroscope, and of those without a magnetometer
    slow: float = 0.1  # the share that sound like a 20 Hz sensor
    by_activity: bool = True


class Pairs(nn.Module):
    """A module only so that its buffers move to the GPU together."""

    def __init__(self, walks: Windows, planes: int, spread: Spread = Spread()) -> None:
        super().__init__()
        self.spread = spread
        gaits = walks.labels.groupby(["person", "activity"] if spread.by_activity else ["person"]).ngroup().to_numpy()
        order, counts = np.argsort(gaits, kind="stable"), np.bincount(gaits)
        alike = walks.labels.groupby(["person", "activity"])["person"].transform("size").to_numpy()
        level_ground = (walks.labels["activity"] == "walking").to_numpy()
        odds = (np.minimum(alike, 30) / alike * np.where(level_ground, 3, 1))[order]
        hertz = torch.linspace(0, 500 / STEP, LONG // 2 + 1)
        ripples = torch.arange(RIPPLES)[:, None]
        self.windows = nn.Buffer(torch.tensor(walks.levelled[order, :planes]))
        self.odds = nn.Buffer(torch.tensor(odds.cumsum() / odds.sum(), dtype=torch.float32)[:-1])
        self.firsts = nn.Buffer(torch.tensor((counts.cumsum() - counts)[gaits[order]]))
        self.counts = nn.Buffer(torch.tensor(counts[gaits[order]]))
        self.ripples = nn.Buffer(torch.cos(math.pi * ripples * (hertz / hertz[-1]).sqrt()) / (1 + ripples / 3))
        self.muffled = nn.Buffer(((hertz / 9) ** 4 + 1).rsqrt())
        self.ticks = nn.Buffer(torch.arange(LENGTH) - (LENGTH - 1) / 2)
        self.ranges = nn.Buffer(torch.tensor(RANGES[:planes]))
        self.mirror = nn.Buffer(torch.tensor(MIRROR[:planes]))

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.ticks.device)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.ticks.device)

    def forward(self, pairs: int) -> Tensor:
        """Images: one of each walker, then another of each in the same order."""
        spread, count, planes = self.spread, 2 * pairs, len(self.ranges)
        one = torch.searchsorted(self.odds, self._uniform(pairs))
        other = self.firsts[one] + (self._uniform(pairs) * (self.counts[one] - 1e-3)).long()
        changed = self._uniform(pairs) > spread.unchanged

        def new(draw: Tensor) -> Tensor:
            return (draw * changed.view(-1, *[1] * (draw.ndim - 1))).repeat(2, *[1] * (draw.ndim - 1))

        def curves(deviation: float) -> Tensor:
            shared = new(self._normal(pairs, planes, 3, RIPPLES)) * deviation
            return (shared + self._normal(count, planes, 3, RIPPLES) * spread.colour) @ self.ripples

        vigour = (self._normal(count, 1, 1, 1) + self._normal(count, planes, 1, 1) / 2) * spread.vigour
        sizes = (curves(spread.new_sizes) + vigour).exp()
        sizes = torch.where(self._uniform(count, 1, 1, 1) < spread.slow, sizes * self.muffled, sizes)
        spectra = torch.fft.rfft(self.windows[torch.cat([one, other])]) * torch.polar(sizes, curves(spread.new_phases))
        tempo = new(self._normal(pairs, 1)) * spread.new_tempo + self._normal(count, 1) * spread.tempo
        backwards = new(self._uniform(pairs, 1) < spread.backwards)
        windows = self._turned(self._shifted(self._played(torch.fft.irfft(spectra), tempo, backwards)))
        windows[:, 1:] *= self._uniform(count, planes - 1, 1, 1) > spread.missing
        images: Tensor = paint(windows - windows.mean(-1, keepdim=True), self.ranges)
        return images

    def _played(self, windows: Tensor, tempo: Tensor, backwards: Tensor) -> Tensor:
        """A random part of each window, at another speed."""
        speed = tempo.clamp(-0.3, 0.3).exp()
        spare = (LONG - 1 - (LENGTH - 1) * speed) * (self._uniform(len(windows), 1) - 0.5)
        at = ((LONG - 1) / 2 + spare + self.ticks * torch.where(backwards, -speed, speed)).clamp(0, LONG - 1.001)
        before = at.long()[:, None, None].expand(*windows.shape[:3], -1)
        return torch.lerp(windows.gather(3, before), windows.gather(3, before + 1), at.frac()[:, None, None])

    def _shifted(self, windows: Tensor) -> Tensor:
        """What the accelerometer would feel a little way off, on a rigid body; less where rotation is wild."""
        spin, cross = windows[:, 1], torch.linalg.cross
        arm = (self._normal(len(windows), 3, 1) * self.spread.shift).expand_as(spin)
        spin_up = nn.functional.pad(spin[..., 2:] - spin[..., :-2], (1, 1)) * (500 / STEP)
        felt = cross(spin_up, arm, dim=1) + cross(spin, cross(spin, arm, dim=1), dim=1)
        windows[:, 0] += felt / (1 + spin.square().sum(1, keepdim=True).mean(2, keepdim=True).sqrt() / 2)
        return windows

    def _turned(self, windows: Tensor) -> Tensor:
        """As if levelling had erred a little, or now and then badly; and half of them mirrored."""
        count = len(windows)
        heading = self._normal(count) * self.spread.heading * (1 + 3 * (self._uniform(count) < 0.1))
        pitch, roll = self._normal(2, count) * self.spread.tilt
        cos, sin, zero = heading.cos(), heading.sin(), heading * 0
        turn = torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)
        tilt = torch.stack([zero + 1, zero, pitch, zero, zero + 1, roll, -pitch, -roll, zero + 1], 1).view(-1, 3, 3)
        windows = (turn @ tilt)[:, None] @ windows
        return torch.where(self._uniform(count, 1, 1, 1) < 0.5, windows * self.mirror, windows)
