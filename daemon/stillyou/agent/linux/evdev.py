"""Events from the kernel, for one seat's keyboards and mice as they come and go. Only the reader may open them."""

import asyncio
import fcntl
import os
import struct
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

from stillyou.agent.capture.pointing import PointerEvent
from stillyou.agent.capture.rhythm import LOST, KeyEvent
from stillyou.agent.errors import Fault
from stillyou.agent.linux.mice import Mouse
from stillyou.messages.pointer import PointerInput

SCAN_SECONDS = 2.0

_EVENT = struct.Struct("llHHi")  # struct input_event: seconds, microseconds, type, code, value
_EV_KEY, _REPEAT = 1, 2
_SYN_REPORT, _SYN_DROPPED = (0, 0), (0, 3)  # type and code
_EVIOCSCLOCKID = 0x400445A0
_FIRST_BUTTON = 0x100  # a keyboard may share its device with a mouse
_POINTERS: dict[str, PointerInput] = {"MOUSE": "raw_mouse", "TOUCHPAD": "raw_touchpad"}

Events = list[KeyEvent | PointerEvent]


def devices(seat: str, root: Path, kind: str) -> set[Path]:
    """What udev calls a KEYBOARD, a MOUSE or a TOUCHPAD, and has given to this seat."""
    found = set()
    for device in root.glob("sys/class/input/event*"):
        with suppress(OSError):  # unplugged just now, or not yet seen by udev
            number = (device / "dev").read_text().strip()
            facts = (root / f"run/udev/data/c{number}").read_text(errors="replace").splitlines()
            home = next((fact.partition("=")[2] for fact in facts if fact.startswith("E:ID_SEAT=")), "")
            if f"E:ID_INPUT_{kind}=1" in facts and (home or "seat0") == seat:
                found.add(root / "dev/input" / device.name)
    return found


async def events(seat: str, root: Path, pointer: bool) -> AsyncGenerator[Events]:
    """No mouse or touchpad is opened unless the `pointer` is wanted."""
    loop, opened = asyncio.get_running_loop(), dict[Path, int]()
    heard: asyncio.Queue[Events | None] = asyncio.Queue()  # None: time to scan

    def close(path: Path) -> None:
        loop.remove_reader(opened[path])
        os.close(opened.pop(path))

    def read(path: Path, parser: "Parser") -> None:
        try:
            data = os.read(opened[path], 64 * _EVENT.size)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            close(path)
        elif parsed := parser.feed(data):
            heard.put_nowait(parsed)

    def scan() -> asyncio.TimerHandle:
        keyboards = devices(seat, root, "KEYBOARD")
        mice = {path: name for kind, name in _POINTERS.items() if pointer for path in devices(seat, root, kind)}
        present = keyboards | mice.keys()
        for path in opened.keys() - present:
            close(path)
        for path in present - opened.keys():
            with suppress(OSError):
                opened[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                parser = Parser(path in keyboards, Mouse(mice[path]) if path in mice else None)
                loop.add_reader(opened[path], read, path, parser)
                fcntl.ioctl(opened[path], _EVIOCSCLOCKID, struct.pack("i", time.CLOCK_MONOTONIC))  # which nothing sets
        if keyboards and not keyboards & opened.keys():
            raise Fault("the keyboard reader may not open any keyboard; check the group of /dev/input/event*")
        return loop.call_later(SCAN_SECONDS, heard.put_nowait, None)

    timer = scan()
    try:
        yield []
        while True:
            if parsed := await heard.get():
                yield parsed
            else:
                timer = scan()
    finally:
        timer.cancel()
        for path in list(opened):
            close(path)


class Parser:
    """One device's events. After an overrun, the kernel wants all ignored up to the next report."""

    def __init__(self, keyboard: bool, mouse: Mouse | None) -> None:
        self._keyboard, self._mouse, self._overrun = keyboard, mouse, False

    def feed(self, data: bytes) -> Events:
        events: Events = []
        for seconds, micros, kind, code, value in _EVENT.iter_unpack(data):
            if (kind, code) == _SYN_DROPPED:
                self._overrun = True
                events += [LOST] * self._keyboard
            elif self._overrun:
                self._overrun = (kind, code) != _SYN_REPORT
            elif self._keyboard and kind == _EV_KEY and value != _REPEAT and code < _FIRST_BUTTON:
                events.append(KeyEvent(code, bool(value), 1000 * seconds + micros // 1000))
            elif self._mouse:
                events += self._mouse.feed(1000 * seconds + micros / 1000, kind, code, value)
        return events
