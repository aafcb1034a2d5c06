"""Recordings as the strokes that the daemon would score, held where training runs."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stillyou.messages.keys import Keys
from stillyou.verifiers.keys.assess import assess
from stillyou.verifiers.keys.cutter import COLUMNS, HOP, stack
from stillyou.verifiers.keys.keymap import EMPTY
from stillyou.verifiers.keys.verifier import cut_whole
from stillyou.verifiers.signal import Floats, Hop

FEWEST_STROKES = 19 * HOP + 1  # of a person who is used


@dataclass(frozen=True)
class Corpus:
    strokes: Tensor  # everyone's, one person after another
    starts: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, table: pd.DataFrame, device: torch.device) -> Self:
        people = [_strokes(person) for _, person in table.groupby("subject", sort=False)]
        people = [strokes for strokes in people if len(strokes) >= FEWEST_STROKES]
        lengths = torch.tensor([len(strokes) for strokes in people], dtype=torch.long, device=device)
        strokes = np.concatenate([np.zeros((0, COLUMNS), np.float32), *people])
        return cls(torch.from_numpy(strokes).to(device), lengths.cumsum(0) - lengths, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def digest(self) -> str:
        return hashlib.sha256(self.strokes.cpu().numpy().data).hexdigest()

    def only(self, people: Tensor) -> Self:
        return type(self)(self.strokes, self.starts[people], self.lengths[people])

    def split(self, every: int) -> tuple[Self, Self]:
        """The people to train on, and the one in `every` who is set aside."""
        aside = torch.arange(len(self), device=self.starts.device) % every == 0
        return self.only(~aside), self.only(aside)

    def draw(self, count: int, passages: int) -> Tensor:
        """Pairs of hops of `count` different people, by person, sitting and passage. The sittings lie far apart."""
        device = self.starts.device
        people = torch.rand(len(self), device=device).argsort()[:count]
        places = torch.rand(len(people), 1, 1, device=device) + torch.arange(2, device=device)[:, None] / 2
        return self.passages(people, (places + 0.45 * torch.rand(len(people), 2, passages, device=device)) % 1, 2)

    def passages(self, people: Tensor, places: Tensor, hops: int) -> Tensor:
        """Runs of `hops` hops and the stroke before them. `places[i]` says where in person i's typing, from 0 to 1."""
        shape = (-1, *[1] * (places.ndim - 1))
        room = self.lengths[people].view(shape) - (1 + hops * HOP)
        first = self.starts[people].view(shape) + (places * room).long()
        return self.strokes[first[..., None] + torch.arange(1 + hops * HOP, device=first.device)]


def into_hops(passages: Tensor) -> Tensor:
    """Passages cut as the encoder takes them: ..., hop, 1 + HOP, COLUMNS."""
    return passages.unfold(-2, 1 + HOP, HOP).transpose(-1, -2).contiguous()


def usable_hops(person: pd.DataFrame) -> list[Hop]:
    hops = []
    for _, rows in person.groupby(["day", "session"], sort=False):
        releases = [up if up == up else None for up in rows["up"].tolist()]
        assess(cut := cut_whole(Keys(rows["code"].tolist(), rows["down"].tolist(), releases)))
        hops += [hop for hop in cut if hop.weight]
    return hops


def _strokes(person: pd.DataFrame) -> Floats:
    strokes = stack(usable_hops(person))[:, 1:].reshape(-1, COLUMNS)
    present: Floats = strokes[strokes[:, 0] != EMPTY]
    return present
