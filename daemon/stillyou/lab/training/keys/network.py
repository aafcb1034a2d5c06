"""TypeNet II as shipped: one LSTM branch that embeds a hop, and a head on the difference of two embeddings."""

import torch
from torch import Tensor, nn

from stillyou.verifiers.keys.keymap import EMPTY, KEY_COUNT, UNKNOWN

# The timing features. Each is a weighted sum of a stroke's hold, the hold before it, its interval and Shift's lead,
# less a centre and over a width in ms; then a curve of that, times a gain.
_LOGS = [
    (1, 0, 0, 0, -20, 115, 3),
    (0, 1, 0, 0, -20, 115, 3),
    (0, 0, 1, 0, -20, 200, 1.5),
    (0, 0, 0, 1, -20, 170, 1),
]
_SIGNED_LOGS = [
    (0, -1, 1, 0, 0, 40, 0.7),  # release to press: below 0 the keys overlap
    (1, -1, 1, 0, 150, 100, 1),  # release to release
]
_STEPS = [
    (1, 0, 0, 0, 95, 30, 1),
    (0, 0, 1, 0, 60, 40, 1),
    (0, 0, 1, 0, 140, 70, 1),
    (0, 0, 1, 0, 400, 300, 1),
    (0, -1, 1, 0, 0, 25, 1),
    (1, -1, 1, 0, 0, 50, 1),
    (1, -1, 0, 0, 0, 40, 1),
]
_FEATURES = torch.tensor(_LOGS + _SIGNED_LOGS + _STEPS).T


def known_share(keys: Tensor) -> Tensor:
    """For keys by step and hop, each hop's share of known codes. It is the last value of every embedding."""
    return ((keys > UNKNOWN).float().sum(0) / (keys != EMPTY).float().sum(0))[:, None]


class Timings(nn.Module):
    """Each stroke's times, on scales that suit a network. Strokes are by step and hop."""

    def __init__(self) -> None:
        super().__init__()
        sums, centres, widths, gains = _FEATURES[:4], *_FEATURES[4:]
        self.slopes, self.shifts, self.gains = nn.Buffer(sums / widths), nn.Buffer(centres / widths), nn.Buffer(gains)
        self.needs = nn.Buffer(torch.stack([sums[1:3].any(0), sums[3] != 0]).float())  # an interval; Shift

    def forward(self, strokes: Tensor) -> Tensor:
        hold, interval, lead = strokes[..., 1:2].clamp(max=500), strokes[1:, :, 2:3], strokes[1:, :, 3:]
        sums = torch.cat([hold[1:], hold[:-1], interval.clamp(min=0), lead], -1) @ self.slopes - self.shifts
        logs, signed, steps = torch.split(sums, [len(_LOGS), len(_SIGNED_LOGS), len(_STEPS)], -1)
        curves = torch.cat([logs.log(), (signed + (signed * signed + 1).sqrt()).log(), steps.tanh()], -1)
        lacks = torch.cat([interval < 0, lead == 0], -1).float()
        return torch.cat([curves * (self.gains - lacks @ (self.needs * self.gains)), lacks], -1)


class Encoder(nn.Module):
    """Strokes to an embedding that is trained to be averaged with those of other hops."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.key, self.key_before, self.timings = nn.Embedding(KEY_COUNT, 16), nn.Embedding(KEY_COUNT, 16), Timings()
        self.lstm = nn.LSTM(2 * 16 + _FEATURES.shape[1] + 3, 128)
        self.each = nn.Sequential(nn.Dropout(0.05), nn.Linear(128, 256), nn.ReLU())
        self.norm, self.direct = nn.BatchNorm1d(256), nn.Linear(256, size)
        self.deep = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, size))
        self.centre = nn.BatchNorm1d(size, affine=False)

    def forward(self, strokes: Tensor) -> Tensor:
        strokes = strokes.transpose(0, 1)
        keys = strokes[..., 0].long()
        key, before = keys[1:], keys[:-1]
        doubled = ((key == before) & (key > UNKNOWN)).float()[..., None]
        inputs = torch.cat([self.key(key), self.key_before(before), self.timings(strokes), doubled], -1)
        present = (key != EMPTY).float().T[:, None]
        with torch.autocast("cuda", torch.bfloat16, enabled=strokes.is_cuda):
            total = present @ self.each(self.lstm(inputs)[0].transpose(0, 1))
        pooled = self.norm((total.float() / present.sum(2, True)).flatten(1))
        return torch.cat([self.centre(self.direct(pooled) + self.deep(pooled)), known_share(key)], 1)


class Head(nn.Module):
    """Likeness from |e1 - e2|: an MLP, beside a skip path that for unit vectors is their cosine."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(size, 32), nn.Linear(32, 1, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, differences: Tensor) -> Tensor:
        correction: Tensor = self.out(self.hidden(differences).relu())[..., 0]
        return 1 - (differences * differences).sum(-1) / 2 + correction
