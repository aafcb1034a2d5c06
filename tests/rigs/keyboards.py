"""Named pipes in the place of evdev devices, with what sysfs and udev would say of them."""

import os
import struct
from itertools import pairwise

from stillyou.agent.capture.rhythm import CODES

LINUX_CODES = {name: code for code, name in CODES.items()}


def key_changes(rows):
    """The time, Linux code and direction of each press and release, in order."""
    changes = (
        (round(time), LINUX_CODES[code], down)
        for code, *times in rows
        for time, down in zip(times, (1, 0), strict=True)
    )
    return sorted(changes)


class Keyboard:
    def __init__(self, root, number, facts="E:ID_INPUT_KEYBOARD=1"):
        self.node, self.entry = root / f"dev/input/event{number}", root / f"sys/class/input/event{number}/dev"
        database = root / f"run/udev/data/c13:{64 + number}"
        for path in (self.node, self.entry, database):
            path.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(self.node)
        self._pipe = os.open(self.node, os.O_RDWR)
        database.write_text(f"I:1\nE:ID_INPUT=1\n{facts}\n")
        self.entry.write_text(f"13:{64 + number}\n")

    def type(self, rows):
        """As the kernel frames a key: its scan code, the key, and a report."""
        for time, code, down in key_changes(rows):
            frame = (4, 4, 0x70000 + code), (1, code, down), (0, 0, 0)
            os.write(self._pipe, b"".join(struct.pack("llHHi", time // 1000, time % 1000 * 1000, *e) for e in frame))

    def press(self, code, time):
        os.write(self._pipe, struct.pack("llHHi", *divmod(1000 * round(time), 10**6), 1, LINUX_CODES[code], 1))

    def overrun(self):
        """SYN_DROPPED, and the rest of a frame that must be ignored."""
        os.write(self._pipe, b"".join(struct.pack("llHHi", 0, 0, *e) for e in ((0, 3, 0), (1, 30, 1), (0, 0, 0))))

    def unplug(self):
        self.entry.unlink()
        self.node.unlink()
        os.close(self._pipe)


class Mouse(Keyboard):
    def __init__(self, root, number, facts="E:ID_INPUT_MOUSE=1"):
        super().__init__(root, number, facts)

    def report(self, time, *events):
        frame = (*events, (0, 0, 0))
        os.write(self._pipe, b"".join(struct.pack("llHHi", *divmod(round(1000 * time), 10**6), *e) for e in frame))

    def point(self, message):
        """A message of `in/pointer`, in steps."""
        steps = zip(*([b - a for a, b in pairwise([message[axis][0], *message[axis]])] for axis in "xy"), strict=True)
        for time, kind, (dx, dy) in zip(message["t"], message["kind"], steps, strict=True):
            self.report(time, *([(1, 0x110, kind == 1)] if kind else [(2, 0, dx), (2, 1, dy)]))
