"""A simulated hand on a mouse."""

from typing import Any

import numpy as np

from stillyou.messages.pointer import LEFT, MOVE, NO_BUTTON, PRESS, RELEASE

REPORT_MS = 16
# How long a stroke takes, how far it bows, how early it peaks, its tremor, and the wait before a click and its hold.
STYLES = ((420, 0.10, 0.75, 0.5, 60, 75), (900, -0.22, 1.25, 1.6, 330, 190), (620, 0.25, 0.55, 0.9, 180, 130))


class Hand:
    """Each `style` has its own pace, curves and clicks; each `seed` is another sitting."""

    def __init__(self, style: int, seed: int = 0) -> None:
        self._habits, self._chance = STYLES[style % len(STYLES)], np.random.default_rng([style, seed])
        self._place, self.clock = 800 + 450j, 0.0

    def message(self, seconds: float) -> dict[str, Any]:
        """About so many seconds of pointing and clicking, as `in/pointer` carries them."""
        rows: list[tuple[float, complex, int, int]] = []
        until, (pace, *_, wait, hold) = self.clock + 1000 * seconds, self._habits
        while self.clock < until:
            target = complex(*self._chance.uniform((50, 50), (1550, 850)))
            self._stroke(rows, target + complex(*self._chance.normal(0, 25, 2)), self._about(pace))
            self._stroke(rows, target, self._about(pace / 2))
            for kind, after in ((PRESS, wait), (RELEASE, hold)):
                self.clock += round(self._about(after))
                rows.append((self.clock, self._place, kind, LEFT))
            self.clock += round(self._about(200))
        t, places, kinds, buttons = map(list, zip(*rows, strict=True))
        x, y = [round(place.real) for place in places], [round(place.imag) for place in places]
        return {"t": t, "x": x, "y": y, "kind": kinds, "button": buttons}

    def _stroke(self, rows: list[tuple[float, complex, int, int]], target: complex, ms: float) -> None:
        """A minimum-jerk movement along a bow."""
        _, bow, skew, tremor, *_ = self._habits
        time = np.linspace(0, 1, int(ms / REPORT_MS) + 2)[1:] ** skew
        share = time**3 * (10 - 15 * time + 6 * time**2)
        aside = 1j * (bow + self._chance.normal(0, 0.06)) * np.sin(np.pi * share)
        shake = self._chance.normal(0, tremor, (len(time), 2)) @ [1, 1j]
        for place in (self._place + (target - self._place) * (share + aside) + shake).tolist():
            self.clock += REPORT_MS
            rows.append((self.clock, place, MOVE, NO_BUTTON))
        self._place = rows[-1][1]

    def _about(self, usual: float) -> float:
        return usual * self._chance.lognormal(0, 0.18)
