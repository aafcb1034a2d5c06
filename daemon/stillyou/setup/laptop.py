"""One user's desktop: a daemon of their own, a device, the agent, and the user units that run them."""

import getpass
import os
import re
import shutil
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec
import platformdirs
import yaml

from stillyou.agent import settings
from stillyou.agent.screen import LOCKERS
from stillyou.messages.names import check_names
from stillyou.service import config, views
from stillyou.service.errors import NotFound, Problem
from stillyou.service.operator import Operator
from stillyou.setup import keyboard, units

DAEMON, AGENT = "stillyou.service", "stillyou-agent.service"


class Receipt(msgspec.Struct):
    """What `install` has made, so that `uninstall` removes that and nothing else."""

    units: list[str] = []
    files: list[str] = []
    device: str | None = None
    state_dir: str | None = None
    keyboard: bool = False

    @classmethod
    def load(cls) -> Self:
        try:
            return msgspec.json.decode(_beside("installed.json").read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError) as error:
            raise Problem(f"cannot read {_beside('installed.json')}: {error}") from None

    def save(self) -> None:
        _write(_beside("installed.json"), msgspec.json.encode(self).decode())

    def create(self, path: Path, text: str) -> None:
        """Never replaces a file of the user's own."""
        if str(path) not in self.files:
            if path.exists():
                raise Problem(f"{path} exists already; move it away, and run this again")
            self.files.append(str(path))
            self.save()
        _write(path, text)


def install(device: str | None) -> Iterator[str]:
    """Yields what it has done. Running it again finishes an interrupted run, and renews the units.

    An agent.yaml of the user's own names a daemon elsewhere, so only the agent is set up.
    """
    if not os.geteuid() and "SUDO_UID" in os.environ:
        raise Problem("run this as the user whose desktop it is, without sudo")
    units.run("systemctl", "--user", "show-environment")
    receipt = Receipt.load()
    configured = settings.default_file().exists()
    wanted = [AGENT] if configured and DAEMON not in receipt.units else [DAEMON, AGENT]
    if device:
        check_names(device)
    if configured:
        (agent := settings.load()).login()
        if device not in (None, agent.device):
            raise Problem(f"this desktop is already the device {agent.device}, as {settings.default_file()} says")
    if DAEMON in wanted and (configured or _beside("config.yaml").exists()):
        config.load(_beside("config.yaml"))  # its unit would fail over and over, and say why only in the journal
    if os.environ.get("XDG_SESSION_TYPE") == "wayland" and not keyboard.UNIT.exists():
        keyboard.check_code()
        yield "Wayland needs the keyboard reader, a system service; installing it with sudo"
        receipt.keyboard = True
        receipt.save()
        keyboard.with_sudo("install")
    receipt.units = sorted({*receipt.units, *wanted})
    for unit in wanted:
        receipt.create(platformdirs.user_config_path("systemd") / "user" / unit, units.render(f"user/{unit}"))
    if not configured:
        yield from _register(receipt, device or _name(socket.gethostname().partition(".")[0]))
    units.run("systemctl", "--user", "enable", *wanted)
    units.run("systemctl", "--user", "restart", *wanted)
    yield f"started {' and '.join(wanted)}"


def _register(receipt: Receipt, device: str) -> Iterator[str]:
    if not (file := _beside("config.yaml")).exists():
        default = config.Config()
        ports = {"broker": {"port": _free(default.broker.port)}, "http": {"port": _free(default.http.port)}}
        receipt.create(file, yaml.safe_dump({"state_dir": str(default.state_dir)} | ports))
        yield f"wrote {file}"
    daemon = config.load(file)
    if not daemon.state_dir.exists():
        receipt.state_dir = str(daemon.state_dir)
        receipt.save()
    if not (receipt.device and _beside("agent-password").exists()):
        (login,) = Operator(daemon).add([device], _name(getpass.getuser()), "agent")
        receipt.device = device
        receipt.save()
        receipt.create(_beside("agent-password"), login.password + "\n")
        yield f"registered the device {device} for the user {login.user}"
    broker = daemon.broker
    agent: dict[str, Any] = {
        "device": receipt.device,
        "broker": broker.url or f"mqtt://127.0.0.1:{broker.port}",
        "url": daemon.http.address,
        "prefix": broker.prefix,
        "ca_file": broker.ca_file,
        "lock_command": _lock_command(),
    }
    receipt.create(settings.default_file(), yaml.safe_dump({key: value for key, value in agent.items() if value}))
    yield f"wrote {settings.default_file()}"


def uninstall(receipt: Receipt) -> Iterator[str]:
    daemon = _daemon_config(receipt) if receipt.device or receipt.state_dir else None
    present = [unit for unit in receipt.units if (platformdirs.user_config_path("systemd") / "user" / unit).exists()]
    if present:
        units.run("systemctl", "--user", "disable", "--now", *present)
        yield f"stopped {' and '.join(present)}"
    if receipt.keyboard and keyboard.UNIT.exists():
        keyboard.with_sudo("uninstall")
        yield "removed the keyboard reader"
    if daemon:
        operator = Operator(daemon)
        if receipt.device:
            with suppress(NotFound):
                operator.erase([receipt.device], users_too=True)
                yield f"erased the device {receipt.device} and what was learned on it"
        if str(operator.config.state_dir) == receipt.state_dir and not views.list_devices(operator.database):
            shutil.rmtree(operator.config.state_dir)
        else:
            yield f"kept {operator.config.state_dir}, which holds more than this device"
    shutil.rmtree(settings.model_cache(), ignore_errors=True)
    for file in (*map(Path, receipt.files), _beside("installed.json")):
        file.unlink(missing_ok=True)
    for folder in (settings.default_file().parent, settings.model_cache().parent):
        with suppress(OSError):  # unless it holds the user's own files
            folder.rmdir()
    units.run("systemctl", "--user", "daemon-reload")
    yield "removed the units and the config"


def _daemon_config(receipt: Receipt) -> config.Config:
    if (file := _beside("config.yaml")).exists() or not receipt.state_dir:
        return config.load(file)
    return config.Config(state_dir=Path(receipt.state_dir))


def _beside(name: str) -> Path:
    return settings.default_file().with_name(name)


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_text(text)
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None


def _name(text: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", text.lower())[:64]


def _free(preferred: int) -> int:
    """Another user's daemon, or another broker, may have the usual port."""
    for port in range(preferred, preferred + 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise Problem(f"no port from {preferred} on is free")


def _lock_command() -> list[str]:
    """An installed locker for this kind of session, in case the desktop does not answer logind."""
    session = os.environ.get("XDG_SESSION_TYPE")
    return next((command for command in map(str.split, LOCKERS.get(session or "", ())) if shutil.which(command[0])), [])
