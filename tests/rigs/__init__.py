"""What tests stand on: real recordings, real programs, real daemons."""

import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def shared(path):
    """A file of the research data beside the checkout, which may not be redistributed."""
    if not (SHARED / path).exists():
        pytest.skip(f"needs ../shared/{path}")
    return SHARED / path


def program(name, *folders):
    found = shutil.which(name) or shutil.which(name, path=":".join(map(str, ["/usr/sbin", *folders])))
    return found or pytest.skip(f"needs the program {name}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=30):
    """Wait for `condition()` to be true, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result
