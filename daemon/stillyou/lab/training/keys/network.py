"""TypeNet II as shipped: one LSTM branch that embeds a hop, and a head on the difference of two embeddings."""

import torch
from torch import Tensor, nn

from stillyou.verifiers.keys.keymap import EMPTY, KEY_COUNT, KEYS, UNKNOWN

# How much each key says that the text is not running prose. In prose they about cancel.
_FRAGMENT_KEYS = torch.zeros(KEY_COUNT)
_FRAGMENT_KEYS[[KEYS[name] for name in ("Enter", "CapsLock", "Backspace", "Space")]] = torch.tensor([1, 1.5, 0.4, -0.2])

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


def text_facts(strokes: Tensor) -> Tensor:
    """For strokes by step and hop, the last values of every embedding: see `scoring.FRAGMENTED`."""
    key, interval = strokes[1:, :, :1].long(), strokes[1:, :, 2:3]
    present, known = (key != EMPTY).float(), (key > UNKNOWN).float()
    by_key = _FRAGMENT_KEYS.to(key.device)[key]
    signs = present * (by_key + (interval < 0).float() + 0.25 * (interval > 600).float())  # a break; a hesitation
    fragmented = (32 * signs.sum(0) / present.sum(0)).round() / 32  # in steps, so as to tell no counts
    return torch.cat([fragmented, known.sum(0) / present.sum(0)], 1)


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
        self.each = nn.Sequential(nn.Identity(), nn.Linear(128, 256), nn.ReLU())  # numbered as in older weights
        self.norm, self.direct = nn.BatchNorm1d(256), nn.Linear(256, size)
        self.deep = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, size))
        self.centre = nn.BatchNorm1d(size, affine=False)

    def forward(self, strokes: Tensor) -> Tensor:
        strokes = strokes.transpose(0, 1)
        keys = strokes[..., 0].long()
        key, before = keys[1:], keys[:-1]
        doubled = ((key == before) & (key > UNKNOWN)).float()[..., None]
        inputs = torch.cat([self.key(key), self.key_before(before), self.timings(strokes), doubled], -1)
        present = (key != EMPTY).float()[..., None]
        with torch.autocast(strokes.device.type, torch.bfloat16, enabled=self.training and _has_bfloat16(strokes)):
            each = self.each(self.lstm(inputs)[0])
        pooled = self.norm((each * present.to(each.dtype)).sum(0).float() / present.sum(0))
        return torch.cat([self.centre(self.direct(pooled) + self.deep(pooled)), text_facts(strokes)], 1)


def _has_bfloat16(strokes: Tensor) -> bool:
    """Where it is in the hardware it halves a step's time, and elsewhere it multiplies it."""
    return strokes.is_cuda or bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Head(nn.Module):
    """Likeness from |e1 - e2|: an MLP, beside a skip path that for unit vectors is their cosine."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(size, 32), nn.Linear(32, 1, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, differences: Tensor) -> Tensor:
        correction: Tensor = self.out(self.hidden(differences).relu())[..., 0]
        return 1 - (differences * differences).sum(-1) / 2 + correction
