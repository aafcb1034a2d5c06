"""Batches for the motion encoder: two windows each of many made-up walkers.

A hundred real people are too few, so each pair's gait is first changed into a new one, alike for both windows.
Then each window alone gets what varies for one person: pace, vigour, and where and how the phone sits.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from stillyou.lab.training.motion_data import Windows
from stillyou.verifiers.motion.clocks import STEP
from stillyou.verifiers.motion.image import MIRROR, RANGES, paint
from stillyou.verifiers.motion.windows import LENGTH

LONG = 264  # samples in a training window: room to play it faster
RIPPLES = 8  # terms of a random filter

# Deviations of the random changes; those of tempo and sizes are of their logarithms.
NEW_TEMPO, NEW_SIZES, NEW_PHASES = 0.08, 0.12, 0.6
TEMPO, VIGOUR, COLOUR = 0.07, 0.15, 0.03
HEADING, TILT, SHIFT = 0.8, 0.08, 0.04  # radians, radians and metres

# Shares: of walkers who stay as they were recorded, of windows that lack a sensor, and that sound like 20 Hz.
UNCHANGED, MISSING, SLOW = 0.3, 0.05, 0.1


class Pairs(nn.Module):
    """A module only so that its buffers move to the GPU together."""

    def __init__(self, walks: Windows, planes: int) -> None:
        super().__init__()
        gaits = walks.labels.groupby(["person", "activity"]).ngroup().to_numpy()
        order, counts = np.argsort(gaits, kind="stable"), np.bincount(gaits)
        level_ground = (walks.labels["activity"] == "walking").to_numpy()
        odds = (np.minimum(30 / counts[gaits], 1) * np.where(level_ground, 3, 1))[order]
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
        count, planes = 2 * pairs, len(self.ranges)
        one = torch.searchsorted(self.odds, self._uniform(pairs))
        other = self.firsts[one] + (self._uniform(pairs) * (self.counts[one] - 1e-3)).long()
        changed = self._uniform(pairs) > UNCHANGED

        def new(draw: Tensor) -> Tensor:
            return (draw * changed.view(-1, *[1] * (draw.ndim - 1))).repeat(2, *[1] * (draw.ndim - 1))

        def curves(deviation: float) -> Tensor:
            shared = new(self._normal(pairs, planes, 3, RIPPLES)) * deviation
            return (shared + self._normal(count, planes, 3, RIPPLES) * COLOUR) @ self.ripples

        vigour = (self._normal(count, 1, 1, 1) + self._normal(count, planes, 1, 1) / 2) * VIGOUR
        sizes = (curves(NEW_SIZES) + vigour).exp()
        sizes = torch.where(self._uniform(count, 1, 1, 1) < SLOW, sizes * self.muffled, sizes)
        spectra = torch.fft.rfft(self.windows[torch.cat([one, other])]) * torch.polar(sizes, curves(NEW_PHASES))
        tempo = new(self._normal(pairs, 1)) * NEW_TEMPO + self._normal(count, 1) * TEMPO
        backwards = new(self._uniform(pairs, 1) < 0.5)
        windows = self._turned(self._shifted(self._played(torch.fft.irfft(spectra), tempo, backwards)))
        windows[:, 1:] *= self._uniform(count, planes - 1, 1, 1) > MISSING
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
        arm = (self._normal(len(windows), 3, 1) * SHIFT).expand_as(spin)
        spin_up = nn.functional.pad(spin[..., 2:] - spin[..., :-2], (1, 1)) * (500 / STEP)
        felt = cross(spin_up, arm, dim=1) + cross(spin, cross(spin, arm, dim=1), dim=1)
        windows[:, 0] += felt / (1 + spin.square().sum(1, keepdim=True).mean(2, keepdim=True).sqrt() / 2)
        return windows

    def _turned(self, windows: Tensor) -> Tensor:
        """As if levelling had erred a little, or now and then badly; and half of them mirrored."""
        count = len(windows)
        heading = self._normal(count) * HEADING * (1 + 3 * (self._uniform(count) < 0.1))
        pitch, roll = self._normal(2, count) * TILT
        cos, sin, zero = heading.cos(), heading.sin(), heading * 0
        turn = torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)
        tilt = torch.stack([zero + 1, zero, pitch, zero, zero + 1, roll, -pitch, -roll, zero + 1], 1).view(-1, 3, 3)
        windows = (turn @ tilt)[:, None] @ windows
        return torch.where(self._uniform(count, 1, 1, 1) < 0.5, windows * self.mirror, windows)
