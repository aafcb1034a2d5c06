"""Lengths of time as people write them."""

import re
from typing import Self

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([dhms]) ?")


class Duration(float):
    """Seconds, from a number or from text such as `90s`, `10m` or `1h30m`. Text needs its unit: "30" could be days."""

    def __new__(cls, length: str | float) -> Self:
        text = length.strip() if isinstance(length, str) else f"{length:f}s"
        seconds = sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(text))
        if _PART.sub("", text) or not 0 < seconds <= 3650 * _UNITS["d"]:
            raise ValueError(f"{length!r} is not a duration such as 90s, 10m, 8h or 30d (above zero, up to ten years)")
        return super().__new__(cls, seconds)


def in_words(seconds: float) -> str:
    """Such as "90 minutes" or "3 days"."""
    names = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
    unit = next((unit for unit, length in _UNITS.items() if seconds >= 2 * length), "s")
    return f"{seconds / _UNITS[unit]:.3g} {names[unit]}"
