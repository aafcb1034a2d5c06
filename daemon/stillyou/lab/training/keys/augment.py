"""Made-up variety: new people, and the same person at another task, on another day and at another machine.

Passages are by person, sitting and passage. What differs between sittings is drawn anew for each: everyone in a corpus
has a computer of their own, but an intruder uses the owner's, so nothing about a machine may tell the model who types.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, rand_like, randn_like

from stillyou.verifiers.keys.cutter import HOP, LONGEST_MS, NO_INTERVAL
from stillyou.verifiers.keys.keymap import KEY_COUNT, KEYS, UNKNOWN

# Shares of sittings
ONE_SIDED, FRAGMENTED, HESITANT, DUAL_ROLE, LAGGING, CODELESS = 0.6, 0.25, 0.2, 0.08, 0.2, 0.08

CLOCKS_MS = (1, 1, 1, 4, 8, 8, 10, 15.625, 15.625, 16.67)
HOME_ROW = tuple(KEYS[code] for code in (*b"ASDFJKL", "Semicolon"))


def one_sided(passages: Tensor, count: int) -> Tensor:
    """Some of each sitting's passages, often those most alike in one way, such as its revisions or its fluent runs."""
    key, _, interval, _ = passages.unbind(-1)
    ways = [(interval < 0).float(), interval.clamp(50, 1000).log(), (key == KEYS["Backspace"]).float()]
    traits = torch.stack(ways, -1).mean(-2)
    traits = (traits - traits.mean(2, True)) / (traits.std(2, keepdim=True) + 1e-3)
    taste = randn_like(traits[:, :, :1]) * _some(key, ONE_SIDED)
    chosen = ((traits * taste).sum(-1) + 0.1 * randn_like(key[..., 0])).topk(count).indices
    return passages.take_along_dim(chosen[..., None, None], 2)


def disguise(passages: Tensor) -> Tensor:
    """Each person as a slightly different one, in tempo and in habits, so that nobody can be learned by heart."""
    key, hold, interval, lead = passages.unbind(-1)
    person, before = key[:, :1, :1, :1], key.roll(1, -1)
    strength = 0.03 * rand_like(person)
    reaches = 0.7 * _by_key(key) + 0.7 * _by_key(before) + _by_key(key * KEY_COUNT + before)
    holds, tempo = ((0.03 * randn_like(person) + strength * habit).exp() for habit in (_by_key(key), reaches))
    return torch.stack([key, hold * holds, interval * tempo, lead * tempo], -1)


def vary(passages: Tensor) -> Tensor:
    """Each sitting as if at another task, on another day and at another machine."""
    key, hold, interval, lead = passages.unbind(-1)
    sitting = _sitting(key)
    tempo = (0.03 * randn_like(sitting)).exp()
    hold = hold * (0.021 * randn_like(sitting)).exp() + 2.1 * randn_like(sitting)
    interval, timed = _interrupted(key, interval * tempo)

    down = torch.where(timed, interval, 1000).cumsum(-1) + 100 * rand_like(sitting)
    down, up = _dual_role(key, down, down + hold.clamp(min=0))
    down, up = _stamped(*_lagging(down, up))
    interval = torch.where(timed, (down - down.roll(1, -1)).clamp(min=0), NO_INTERVAL)

    # Half of the people hide their codes in both sittings or in neither. Some sources tell only Space.
    draw = rand_like(sitting)
    draw = torch.where(rand_like(sitting[:, :1]) < 0.5, draw, draw[:, :1])
    key = torch.where((draw < CODELESS / 2) | ((draw < CODELESS) & (key != KEYS["Space"])), UNKNOWN, key)
    lead = lead * tempo * (draw >= CODELESS) * _some(key, 0.85)
    return torch.stack([key, (up - down).clamp(min=0), interval, lead], -1)


def shorten(hops: Tensor) -> Tensor:
    """Some hops end early, as the last of a sample does."""
    each = hops[..., :1, :1]
    length = torch.where(rand_like(each) < 0.12, 1 + HOP * rand_like(each), HOP)
    return hops * (torch.arange(1 + HOP, device=hops.device)[:, None] <= length)


def _interrupted(key: Tensor, interval: Tensor) -> tuple[Tensor, Tensor]:
    """Searches and forms: runs break, and the typist hesitates, mostly before a word. Also says which are timed."""
    begins_word = key.roll(1, -1) == KEYS["Space"]
    fragmented, hesitant = (_some(key, share) * rand_like(_sitting(key)) for share in (FRAGMENTED, HESITANT))
    timed = (interval >= 0) & (rand_like(key) > 0.01 + fragmented * (0.1 + 0.6 * begins_word))
    hesitates = rand_like(key) < hesitant * (0.2 + 0.3 * begins_word)
    interval = interval + hesitates * 200 * (0.9 * randn_like(key)).exp()
    return interval, timed & (interval < LONGEST_MS)


def _dual_role(key: Tensor, down: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    """A key that is a modifier when held sends its tap only on release, and the keys after it wait until then."""
    sitting = _sitting(key)
    layout, chance = rand_like(sitting), _by_key(key.flatten(0, 1), torch.rand).view_as(key)
    on_home_row = (key[..., None] == _constant(HOME_ROW, key.device)).any(-1)
    dual = ((key == KEYS["Space"]) & (layout < 0.6)) | (on_home_row & (layout > 0.4) & (chance < 0.9)) | (chance < 0.04)
    tapped = _some(key, DUAL_ROLE) & dual & (up - down < 180 + 100 * rand_like(sitting))
    tap = 25 * rand_like(sitting) ** 2 * _some(key, 0.7)
    free = torch.nn.functional.pad((tapped * (up + tap)).cummax(-1).values, (1, -1))
    down = torch.where(tapped, up, down).maximum(free)
    return down, torch.where(tapped, down + tap, up.maximum(down + tap))


def _lagging(down: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    """A slow program takes one press or release at a time, and stamps each only when its turn comes."""
    sitting = _sitting(down)
    each_ms = _some(down, LAGGING) * (10 + 70 * rand_like(sitting) ** 0.7)
    times, order = torch.cat([down, up], -1).sort(dim=-1, stable=True)
    busy = (each_ms * (1 + 0.15 * rand_like(sitting) * randn_like(times))).cumsum(-1)
    down, up = times.scatter(-1, order, (times - busy).cummax(-1).values + busy).chunk(2, -1)
    return down, up


def _stamped(down: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    """With a clock's jitter and resolution. What was sent at one instant keeps one stamp."""
    sitting = _sitting(down)
    clock = _constant(CLOCKS_MS, down.device)[(rand_like(sitting) * len(CLOCKS_MS)).long()]
    jitter = 1.5 + 3 * rand_like(sitting)
    pressed, released = (((time + jitter * randn_like(time)) / clock).round() * clock for time in (down, up))
    return pressed, torch.where(up - down < 1, pressed, released)


def _by_key(key: Tensor, draw: Callable[..., Tensor] = torch.randn) -> Tensor:
    """Random numbers that are the same for the same key, or pair of keys, within each row of the first axis."""
    return draw(len(key), KEY_COUNT**2, device=key.device).gather(1, key.long().flatten(1)).view_as(key)


def _sitting(strokes: Tensor) -> Tensor:
    """The shape of one value for each sitting."""
    return strokes[:, :, :1, :1]


def _some(strokes: Tensor, share: float) -> Tensor:
    return rand_like(_sitting(strokes)) < share


@cache
def _constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, device=device)  # once, since a copy to a GPU waits for all its work
