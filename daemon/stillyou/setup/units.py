"""The shipped systemd units, fitted to this installation."""

import re
import subprocess
import sys

import platformdirs

from stillyou import shipped
from stillyou.service.errors import Problem

SHIPPED = shipped.UNITS


def render(name: str) -> str:
    """With this Python, and with this user's config folder, which systemd's idea of it may not match."""

    def fit(word: re.Match[str]) -> str:
        path = str(platformdirs.user_config_path() / word[1]).replace("$", "$$") if word[1] else sys.executable
        if not path.isprintable():
            raise Problem(f"a unit cannot name the path {path!a}")
        return '"' + re.sub(r'(["\\])', r"\\\1", path).replace("%", "%%") + '"'

    return re.sub(r"/opt/stillyou/bin/python|%E/(\S+)", fit, (SHIPPED / name).read_text())


def run(*command: str) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Problem(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise Problem(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
