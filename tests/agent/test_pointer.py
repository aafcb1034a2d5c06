"""The pointer on a desktop: from evdev's counts to the daemon's alarm."""

import time
from pathlib import Path

from rigs import until
from rigs.keyboards import Mouse
from stillyou.agent.linux import mice
from stillyou.decision import authority
from stillyou.demo.hand import Hand


def test_a_touchpad_gives_steps_of_one_finger_only():
    pad, one_finger, two_fingers = mice.Mouse("raw_touchpad"), (1, 0x145), (1, 0x14D)

    def frame(*events):
        return [found[2:] for event in (*events, (0, 0, 0)) for found in pad.feed(0, *event)]

    assert frame((3, 0, 900), (3, 1, 500), (*one_finger, 1)) == []
    assert frame((3, 0, 910)) == [(10, 0, 0, 0)]
    assert frame((3, 1, 497), (1, 0x110, 1)) == [(0, -3, 0, 0), (0, 0, 1, 1)]
    assert frame((3, 0, 700), (*one_finger, 0), (*two_fingers, 1)) + frame((3, 1, 300)) == []
    assert frame((*one_finger, 1), (*two_fingers, 0), (3, 0, 100)) == []
    assert frame((3, 0, 104), (3, 1, 301)) == [(4, 1, 0, 0)]


def opened(desktop):
    """The input devices that the reader has open."""
    files = (each.resolve() for each in Path(f"/proc/{desktop.guard.pid}/fd").iterdir())
    return sorted(file.name for file in files if file.parent.name == "input")


def test_no_mouse_is_opened_unless_the_pointer_is_turned_on(desktop, laptop):
    Mouse(desktop.folder, 1)
    desktop.start_guard()
    until(lambda: opened(desktop))
    assert opened(desktop) == ["event0"]


def test_a_taught_mouse_guards_the_desktop(daemon, desktop, enrol):
    laptop, mouse = enrol(daemon, desktop, {"pointer": True}), Mouse(desktop.folder, 1)
    owner, stranger = Hand(0), Hand(1)
    desktop.start_guard()
    until(lambda: opened(desktop) == ["event0", "event1"])
    daemon.operator.change_device(laptop.name, lambda device: authority.teach(device, time.time(), "operator"))
    until(lambda: laptop.state["teaching"])
    mouse.point(owner.message(520))
    assert "pointer" in laptop.wait("learned")["detail"]

    daemon.operator.change_device(laptop.name, lambda device: device.clean_slate(time.time()))  # ends the teaching
    stranger.clock = owner.clock
    mouse.point(stranger.message(180))
    assert laptop.wait("reauth")["reason"] == "pointer_mismatch"
