"""Key events from the kernel, for one seat's keyboards as they come and go. Only the keyboard reader may open them."""

import asyncio
import fcntl
import os
import struct
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

from stillyou.agent.capture.rhythm import LOST, KeyEvent
from stillyou.agent.errors import Fault

SCAN_SECONDS = 2.0

_EVENT = struct.Struct("llHHi")  # struct input_event: seconds, microseconds, type, code, value
_EV_KEY, _REPEAT = 1, 2
_SYN_REPORT, _SYN_DROPPED = (0, 0), (0, 3)  # type and code
_EVIOCSCLOCKID = 0x400445A0
_FIRST_BUTTON = 0x100  # a keyboard may share its device with a mouse


def keyboards(seat: str, root: Path) -> set[Path]:
    """What udev calls a keyboard, and has given to this seat."""
    found = set()
    for device in root.glob("sys/class/input/event*"):
        with suppress(OSError):  # unplugged just now, or not yet seen by udev
            number = (device / "dev").read_text().strip()
            facts = (root / f"run/udev/data/c{number}").read_text(errors="replace").splitlines()
            home = next((fact.partition("=")[2] for fact in facts if fact.startswith("E:ID_SEAT=")), "")
            if "E:ID_INPUT_KEYBOARD=1" in facts and (home or "seat0") == seat:
                found.add(root / "dev/input" / device.name)
    return found


async def key_events(seat: str, root: Path) -> AsyncGenerator[list[KeyEvent]]:
    loop, opened = asyncio.get_running_loop(), dict[Path, int]()
    heard: asyncio.Queue[list[KeyEvent] | None] = asyncio.Queue()  # None: time to scan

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
        elif events := parser.feed(data):
            heard.put_nowait(events)

    def scan() -> asyncio.TimerHandle:
        present = keyboards(seat, root)
        for path in opened.keys() - present:
            close(path)
        for path in present - opened.keys():
            with suppress(OSError):
                opened[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                loop.add_reader(opened[path], read, path, Parser())
                fcntl.ioctl(opened[path], _EVIOCSCLOCKID, struct.pack("i", time.CLOCK_MONOTONIC))  # which nothing sets
        if present and not opened:
            raise Fault("the keyboard reader may not open any keyboard; check the group of /dev/input/event*")
        return loop.call_later(SCAN_SECONDS, heard.put_nowait, None)

    timer = scan()
    try:
        yield []
        while True:
            if events := await heard.get():
                yield events
            else:
                timer = scan()
    finally:
        timer.cancel()
        for path in list(opened):
            close(path)


class Parser:
    """One device's events. After an overrun, the kernel wants all ignored up to the next report."""

    def __init__(self) -> None:
        self._overrun = False

    def feed(self, data: bytes) -> list[KeyEvent]:
        events = []
        for seconds, micros, kind, code, value in _EVENT.iter_unpack(data):
            if (kind, code) == _SYN_DROPPED:
                self._overrun = True
                events.append(LOST)
            elif self._overrun:
                self._overrun = (kind, code) != _SYN_REPORT
            elif kind == _EV_KEY and value != _REPEAT and code < _FIRST_BUTTON:
                events.append(KeyEvent(code, bool(value), 1000 * seconds + micros // 1000))
        return events
