"""TypeNet II as shipped: one LSTM branch that embeds a hop, and a head on the difference of two embeddings."""

import torch
from torch import Tensor, nn

from stillyou.verifiers.keys.keymap import EMPTY, KEY_COUNT, UNKNOWN

# Soft steps on sums of a stroke's times. Each row: the hold, the hold before it and the interval; then the
# step's place and its width in ms.
_STEPS = torch.tensor(
    [
        [1, 0, 0, 95, 30],
        [1, 0, 0, 60, 30],
        [0, 0, 1, 60, 40],
        [0, 0, 1, 140, 70],
        [0, 0, 1, 400, 300],
        [0, -1, 1, 0, 25],  # release to press: below 0 the keys overlap
        [0, -1, 1, 40, 100],
        [1, -1, 1, 0, 50],  # release to release
        [1, -1, 1, 150, 100],
        [1, -1, 0, 0, 40],
    ]
)
_TIMINGS = 4 + len(_STEPS) + 2


def known_share(keys: Tensor) -> Tensor:
    """For keys by step and hop, each hop's share of known codes. It is the last value of every embedding."""
    return ((keys > UNKNOWN).float().sum(0) / (keys != EMPTY).float().sum(0))[:, None]


class Timings(nn.Module):
    """Each stroke's times, on scales that suit a network. Strokes are by step and hop."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Buffer(torch.tensor([3, 3, 1.5, 1]))
        self.log_shift = nn.Buffer(torch.tensor([14.2, 14.2, 8, 5.1]))
        self.slopes = nn.Buffer(_STEPS[:, :3].T / _STEPS[:, 4])
        self.places = nn.Buffer(_STEPS[:, 3] / _STEPS[:, 4])

    def forward(self, strokes: Tensor) -> Tensor:
        hold, interval, lead = strokes[..., 1:2].clamp(max=500), strokes[1:, :, 2:3], strokes[1:, :, 3:]
        timed, shifted = (interval >= 0).float(), (lead > 0).float()
        times = torch.cat([hold[1:], hold[:-1], interval, lead], -1)
        logs = (times + 20).log() * self.log_scale - self.log_shift
        steps = (times[..., :3] @ self.slopes - self.places).tanh()
        paired = torch.cat([logs[..., 1:3], steps[..., 2:]], -1) * timed
        return torch.cat([logs[..., :1], steps[..., :2], paired, timed - 1, shifted, logs[..., 3:] * shifted], -1)


class Encoder(nn.Module):
    """Strokes to an embedding that is trained to be averaged with those of other hops."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.key, self.key_before = nn.Embedding(KEY_COUNT, 12), nn.Embedding(KEY_COUNT, 12)
        self.key_pair = nn.Embedding.from_pretrained(torch.zeros(KEY_COUNT**2, 8), freeze=False)  # type: ignore[no-untyped-call]
        self.timings = Timings()
        self.lstm = nn.LSTM(32 + _TIMINGS, 128)
        self.dropout = nn.Dropout(0.05)
        self.each, self.attention = nn.Linear(128, 192), nn.Linear(128, 1)
        self.norm, self.direct = nn.BatchNorm1d(192), nn.Linear(192, size)
        self.deep = nn.Sequential(nn.Linear(192, 512), nn.SiLU(), nn.Linear(512, size))
        self.centre = nn.BatchNorm1d(size, affine=False)

    def forward(self, strokes: Tensor) -> Tensor:
        strokes = strokes.transpose(0, 1)
        keys = strokes[..., 0].long()
        key, before = keys[1:], keys[:-1]
        inputs = self.key(key), self.key_before(before), self.key_pair(key * KEY_COUNT + before), self.timings(strokes)
        present = (key != EMPTY).float().T[:, None]
        with torch.autocast("cuda", torch.bfloat16, enabled=strokes.is_cuda):
            states = self.dropout(self.lstm(torch.cat(inputs, -1))[0].transpose(0, 1))
            total = (present * self.attention(states).sigmoid().transpose(1, 2)) @ self.each(states).relu()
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
