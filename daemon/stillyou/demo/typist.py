"""A simulated typist."""

import random
from typing import Any

WORDS = (
    "the of and to in that is was for it with as on be at by this had not are but from or have an they which one "
    "you were all there would their when will more what about time could people other into only some these may "
    "first then any like over such our even most made after also many before must through back years where much"
)


class Typist:
    """Each `style` has its own tempo, holds and quick pairs of keys; each `seed` is another sitting."""

    def __init__(self, style: int, seed: int = 0) -> None:
        self._style, self._chance = style, random.Random(f"{style}/{seed}")
        self._interval, self._hold = ((135, 105), (230, 58), (400, 175))[style % 3]
        self._text, self._last, self.clock = "", " ", 0.0

    def message(self, keys: int) -> dict[str, Any]:
        """The next keys, as `in/keys` carries them."""
        while len(self._text) < keys:
            self._text += self._chance.choice(WORDS.split()) + " "
        text, self._text = self._text[:keys], self._text[keys:]
        down, up = [], []
        for letter in text:
            hold = self._hold * self._habit(letter, 0.15) * self._chance.lognormvariate(0, 0.13)
            interval = self._interval * self._habit(self._last + letter, 0.3) * self._chance.lognormvariate(0, 0.22)
            self.clock += interval + (self._hold if letter == self._last else 0)
            down.append(round(self.clock))
            up.append(round(self.clock + hold))
            self._last = letter
        return {
            "code": ["Space" if letter == " " else f"Key{letter.upper()}" for letter in text],
            "down": down,
            "up": up,
        }

    def _habit(self, keys: str, spread: float) -> float:
        return random.Random(f"{self._style}/{keys}").lognormvariate(0, spread)
