"""What a user may say about their files, where the files leave it open."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

TimeUnit = Literal["s", "ms", "us", "ns"]
Numbering = Literal["keycode", "ascii", "evdev", "x11", "macos", "usb", "android"]


class Hints(NamedTuple):
    columns: Mapping[str, str] = {}  # our name for a column -> the file's heading, or "" if the file has none
    time_unit: TimeUnit | None = None  # of the times whose heading gives no unit
    codes: Numbering | None = None  # what numbers in a column of keys stand for


NO_HINTS = Hints()
