"""The keyboard reader's system unit. Only root can add or remove it."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from stillyou.agent.capture import reader
from stillyou.service.errors import Problem
from stillyou.setup import units

NAME = "stillyou-keyboard"
UNIT, ACCOUNT = Path(f"/etc/systemd/system/{NAME}.service"), Path(f"/etc/sysusers.d/{NAME}.conf")


def install() -> None:
    _need_root()
    check_code()
    for path, shipped in {UNIT: f"system/{NAME}.service", ACCOUNT: f"system/{NAME}.sysusers"}.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(units.render(shipped))
        path.chmod(0o644)
    units.run("systemd-sysusers", str(ACCOUNT))
    units.run("systemctl", "enable", NAME)
    units.run("systemctl", "restart", NAME)


def uninstall() -> None:
    _need_root()
    if UNIT.exists():
        units.run("systemctl", "disable", "--now", NAME)
    for path in (UNIT, ACCOUNT):
        path.unlink(missing_ok=True)
    shutil.rmtree(reader.ROOT / reader.EARLIER, ignore_errors=True)
    units.run("systemctl", "daemon-reload")


def with_sudo(command: str) -> None:
    units.run("sudo", sys.executable, "-I", "-m", "stillyou", command, "--keyboard")


def check_code() -> None:
    """Whoever can change the reader's code can read everyone's keys."""
    packages = Path(__file__).parents[2]
    if exposed := first_exposed([Path(sys.executable), Path(sys.prefix), Path(os.__file__), packages], packages):
        raise Problem(
            f"Wayland needs a system service, which must not run code that others than root can change ({exposed}). "
            "In the checkout, run: sudo python3 -m venv /opt/stillyou && sudo /opt/stillyou/bin/pip install . "
            "&& /opt/stillyou/bin/stillyou install"
        )


def first_exposed(paths: Iterable[Path], tree: Path) -> Path | None:
    """Among these paths, the folders above them, and all that is in `tree`."""
    above = [each for path in paths for real in (path, path.resolve()) for each in (real, *real.parents)]
    for path in (*above, *tree.rglob("*")):
        facts = path.stat() if path.exists() else None
        if facts and (facts.st_uid or facts.st_mode & 0o002 or (facts.st_gid and facts.st_mode & 0o020)):
            return path
    return None


def _need_root() -> None:
    if os.geteuid():
        raise Problem("the keyboard reader is a system service; run this with sudo")
