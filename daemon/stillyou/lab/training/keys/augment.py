"""Made-up variety: new people, and the same person on another day and another machine."""

from functools import cache

import torch
from torch import Tensor

from stillyou.verifiers.keys.cutter import HOP, NO_INTERVAL
from stillyou.verifiers.keys.keymap import KEY_COUNT, KEYS, UNKNOWN

CLOCKS_MS = (1, 1, 1, 4, 8, 8, 10, 15.625, 15.625, 16.67)
CODELESS = 0.08  # of sittings


def disguise(passages: Tensor) -> Tensor:
    """Each person as a slightly different one, in tempo and in habits, so that nobody can be learned by heart."""
    key, hold, interval, lead = passages.unbind(-1)
    person, this, before = key[:, :1, :1, :1], key.long(), key.long().roll(1, -1)

    def habit(of: Tensor) -> Tensor:
        return torch.randn(len(of), KEY_COUNT**2, device=of.device).gather(1, of.flatten(1)).view_as(of)

    strength = 0.03 * torch.rand_like(person)
    holds = (0.03 * torch.randn_like(person) + strength * habit(this)).exp()
    reaches = 0.7 * habit(this) + 0.7 * habit(before) + habit(this * KEY_COUNT + before)
    tempo = (0.03 * torch.randn_like(person) + strength * reaches).exp()
    return torch.stack([key, hold * holds, interval * tempo, lead * tempo], -1)


def vary(passages: Tensor) -> Tensor:
    """Passages by person, sitting and passage, with what differs between sittings drawn anew for each.

    Everyone in a corpus has a computer of their own, but an intruder uses the owner's: a clock's
    resolution or a keyboard's travel must tell the model nothing.
    """
    key, hold, interval, lead = passages.unbind(-1)
    sitting = key[:, :, :1, :1]
    timed = (interval >= 0) & (torch.rand_like(key) > 0.01)
    tempo = (0.03 * torch.randn_like(sitting)).exp()
    down = (interval.clamp(min=0) * tempo).cumsum(-1) + 100 * torch.rand_like(sitting)
    up = down + hold * (0.021 * torch.randn_like(sitting)).exp() + 2.1 * torch.randn_like(sitting)

    clock = _clocks(key.device)[(torch.rand_like(sitting) * len(CLOCKS_MS)).long()]
    jitter = 1.5 + 3 * torch.rand_like(sitting)
    down, up = (((time + jitter * torch.randn_like(time)) / clock).round() * clock for time in (down, up))
    interval = torch.where(timed, (down - down.roll(1, -1)).clamp(min=0), NO_INTERVAL)

    # Half of the people hide their codes in both sittings or in neither. Some sources tell only Space.
    draw = torch.rand_like(sitting)
    draw = torch.where(torch.rand_like(sitting[:, :1]) < 0.5, draw, draw[:, :1])
    key = torch.where((draw < CODELESS / 2) | ((draw < CODELESS) & (key != KEYS["Space"])), UNKNOWN, key)
    lead = lead * tempo * (draw >= CODELESS) * (torch.rand_like(sitting) > 0.15)
    return torch.stack([key, (up - down).clamp(min=0), interval, lead], -1)


def shorten(hops: Tensor) -> Tensor:
    """Some hops end early, as the last of a sample does."""
    each = hops[..., :1, :1]
    length = torch.where(torch.rand_like(each) < 0.12, 1 + HOP * torch.rand_like(each), HOP)
    return hops * (torch.arange(1 + HOP, device=hops.device)[:, None] <= length)


@cache
def _clocks(device: torch.device) -> Tensor:
    return torch.tensor(CLOCKS_MS, device=device)  # once, since a copy to a GPU waits for all its work
