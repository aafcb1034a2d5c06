"""Which of a file's columns is which of ours, and in what unit."""

import math
import re
from collections.abc import Collection, Mapping

from stillyou.lab.recordings.cells import plain
from stillyou.messages.motion import GRAVITY

TIME_UNITS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
# Each unit that a heading may give, as a multiple of ours.
UNITS = {
    **TIME_UNITS,
    **dict.fromkeys(["sec", "secs", "seconds"], 1e3),
    **dict.fromkeys(["msec", "millis", "milliseconds"], 1.0),
    **dict.fromkeys(["μs", "usec", "micros", "microseconds"], 1e-3),
    **dict.fromkeys(["nsec", "nanos", "nanoseconds"], 1e-6),
    **dict.fromkeys(["m/s^2", "m/s2", "rad/s", "μt", "ut", "px"], 1.0),
    **dict.fromkeys(["deg/s", "°/s", "dps"], math.pi / 180),
    "g": GRAVITY,
}
_WITH_UNIT = re.compile(r"(.+?)[_(\[]+(?:in_)?({})[)\]]?".format("|".join(map(re.escape, UNITS))))

_TIME = "(t|ts|time|timestamp|at)?"
_SENSORS = {
    "a": "acc|accel|acceleration|accelerometer",
    "g": "gyr|gyro|gyroscope",
    "m": "mag|magnetometer|magneticfield",
}
# A browser gives several positions at once. The page's moves when it scrolls, so it comes last.
_PLACES = ("client{0}", "screen{0}", "(mouse|pointer|cursor|pos|position){0}|{0}(pos|position|coord)", "page{0}")
# Other headings for our columns, without their spaces and punctuation. Of several patterns, an earlier one wins.
_ALIASES = {
    "subject": ["(subject|subj|user|person|participant|typist|volunteer)(id|name|no|nr|number|code)?|uid"],
    "session": ["session(id|no|nr|number|index)"],
    "code": ["keycode|vk|vkcode|virtualkey|which", "key|keyname|keysym", "char|character|letter|scancode|ascii"],
    "down": [f"{_TIME}(key)?(down|press|pressed){_TIME}"],
    "up": [f"{_TIME}(key)?(up|release|released){_TIME}"],
    "hold": ["(key)?(hold|dwell|duration)(time|duration)?"],
    "event": ["(key)?(event|action)(type|name)?|direction|state|(is)?(pressed|down)|updown", "value", "type"],
    "kind": ["(mouse|pointer)?(event|action)(type|name)?", "type"],
    "t": ["(event|unix|epoch|elapsed)?(time|timestamp|ts)|datetime|elapsed"],
    **{axis: [place.format(axis) for place in _PLACES] for axis in "xy"},
    **{sensor + axis: [f"({words}){axis}"] for sensor, words in _SENSORS.items() for axis in "xyz"},
}


def split(heading: str) -> tuple[str, str | None]:
    """A heading's letters and digits, and its unit: `Press time (s)` is "presstime" in "s"."""
    words, unit = match.groups() if (match := _WITH_UNIT.fullmatch(heading)) else (heading, None)
    return re.sub(r"[\W_]", "", words), unit


def standing_for(name: str, headings: Collection[str], mapped: Mapping[str, str]) -> list[str]:
    """The headings with the best claim to be this column of ours. More than one is ambiguous."""
    if mapped.get(name) == "":
        return []
    if name in mapped and plain(mapped[name]) in headings:  # among several files, others may use our own heading
        return [heading for heading in headings if heading == plain(mapped[name])]
    taken = {plain(heading) for heading in mapped.values()}
    free = [(heading, split(heading)[0]) for heading in headings if heading not in taken]
    for pattern in (name.replace("_", ""), *_ALIASES.get(name, ())):
        if found := [heading for heading, words in free if re.fullmatch(pattern, words)]:
            return found
    return []
