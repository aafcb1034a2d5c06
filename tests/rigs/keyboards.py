"""Named pipes in the place of evdev devices, with what sysfs and udev would say of them."""

import os
import struct

from rigs.desktop import key_changes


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

    def unplug(self):
        self.entry.unlink()
        self.node.unlink()
        os.close(self._pipe)
