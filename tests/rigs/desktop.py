"""A desktop of its own: private buses, stand-ins for logind and notifications, Xvfb, and the real agent.

with Desktop() as desktop:
    desktop.configure(daemon, "laptop", password); desktop.start_agent()
    desktop.type(rows)                              # (code, down, up), in real time, through xdotool
    desktop.locks, desktop.locked, desktop.unlock()
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from rigs import program, until
from rigs.daemon import STILLYOU, cli
from stillyou.agent.capture.rhythm import CODES

LINUX_CODES = {name: code for code, name in CODES.items()}
LOGIND, MANAGER, SESSION = (f"org.freedesktop.login1{part}" for part in ("", ".Manager", ".Session"))
NOTIFICATIONS, MOCK = "org.freedesktop.Notifications", "org.freedesktop.DBus.Mock"
BUS_CONFIG = """<busconfig><listen>{}</listen><policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


def key_changes(rows):
    """The time, Linux code and direction of each press and release, in order."""
    changes = (
        (time, LINUX_CODES[code], down) for code, *times in rows for time, down in zip(times, (1, 0), strict=True)
    )
    return sorted(changes)


class Desktop:
    """Its locker answers logind as GNOME's does, unless `locker` is false."""

    def __init__(self, *, kind="x11", locker=True):
        self._scratch = TemporaryDirectory()  # a socket's path must be short
        self.folder, self.kind, self.locker = Path(self._scratch.name), kind, locker
        self.session, self.agent, self.log = "/org/freedesktop/login1/session/c1", None, self.folder / "log"
        for name in ("bin", "run"):
            (self.folder / name).mkdir(parents=True)
        self.env = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "XDG_RUNTIME_DIR": str(self.folder / "run"),
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.folder / 'system'}",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={self.folder / 'run/bus'}",
        }

    def __enter__(self):
        with ExitStack() as self._stack:
            self._stack.enter_context(self._scratch)
            self._stack.callback(lambda: print(self.log.read_text()))
            for bus in ("SYSTEM", "SESSION"):
                (config := self.folder / f"{bus}.conf").write_text(
                    BUS_CONFIG.format(self.env[f"DBUS_{bus}_BUS_ADDRESS"])
                )
                self.spawn(
                    program("dbus-daemon"), "--config-file", config, "--print-address", pipe=True
                ).stdout.readline()
            self.stand_ins = {
                template: self.spawn(program("/usr/bin/python3"), "-m", "dbusmock", "-t", template, "-l", os.devnull)
                for template in ("logind", "notification_daemon")
            }
            for name in (LOGIND, NOTIFICATIONS):
                until(lambda name=name: self.call(name, "", MOCK, "GetCalls", check=False))
            mended = NOTIFICATIONS, "CloseNotification", "u", "", ""  # the template's takes a signed id
            self.call(NOTIFICATIONS, "", MOCK, "AddMethod", "sssss", *mended)
            if self.kind == "x11":
                self.x_server = self.spawn(
                    program("Xvfb"), "-displayfd", "1", "-noreset", "-nolisten", "tcp", pipe=True
                )
                self.env["DISPLAY"] = ":" + self.x_server.stdout.readline().decode().strip()
            self.log_in("c1", os.getuid())
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def spawn(self, *command, pipe=False):
        with self.log.open("a") as log:
            process = subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE if pipe else log, stderr=log)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def script(self, name, body):
        """A program on this desktop's PATH."""
        (path := self.folder / "bin" / name).write_text(f"#!/bin/sh\ncd {self.folder}\n{body}\n")
        path.chmod(0o755)

    def call(self, service, path, interface, member, *arguments, check=True):
        bus = self.env["DBUS_SYSTEM_BUS_ADDRESS" if service == LOGIND else "DBUS_SESSION_BUS_ADDRESS"]
        place = service, path or "/" + service.replace(".", "/"), interface, member
        command = [program("busctl"), f"--address={bus}", "--json=short", "call", *place, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=self.env)
        assert not check or not done.returncode, done.stderr
        return done.stdout and json.loads(done.stdout)["data"]

    def calls(self, service, path, member):
        (calls,) = self.call(service, path, MOCK, "GetMethodCalls", "s", member)
        return [[argument["data"] for argument in arguments] for _, arguments in calls]

    def log_in(self, name, uid, seat="seat0"):
        (path,) = self.call(LOGIND, "", MOCK, "AddSession", "ssusb", name, seat, uid, "owner", "true")
        if self.locker:
            code = f"self.UpdateProperties('{SESSION}', {{'LockedHint': dbus.Boolean(True)}})"
            self.call(LOGIND, path, MOCK, "AddMethod", "sssss", SESSION, "Lock", "", "", code)
        self.set(path, Type=self.kind)
        return path

    def set(self, path=None, interface=SESSION, **properties):
        for name, value in properties.items():
            variant = ("b", str(value).lower()) if isinstance(value, bool) else ("st"[isinstance(value, int)], value)
            change = "sa{sv}", interface, 1, name, *variant
            self.call(LOGIND, self.session if path is None else path, MOCK, "UpdateProperties", *change)

    @property
    def locks(self):
        """How often logind was asked to lock."""
        return len(self.calls(LOGIND, self.session, "Lock"))

    @property
    def locked(self):
        question = "org.freedesktop.DBus.Properties", "Get", "ss", SESSION, "LockedHint"
        return self.call(LOGIND, self.session, *question)[0]["data"]

    def unlock(self):
        until(lambda: self.locked and not self.status()["capturing"])
        self.set(LockedHint=False)

    @property
    def inhibitors(self):
        return self.call(LOGIND, "", MANAGER, "ListInhibitors")[0]

    @property
    def notifications(self):
        return [title for _, _, _, title, *_ in self.calls(NOTIFICATIONS, "", "Notify")]

    def click_notification(self, button="default"):
        """On the latest. The mock numbers those that replace no other."""
        number = sum(not replaces for _, replaces, *_ in self.calls(NOTIFICATIONS, "", "Notify"))
        signal = "sssav", NOTIFICATIONS, "ActionInvoked", "us", 2, "u", number, "s", button
        self.call(NOTIFICATIONS, "", MOCK, "EmitSignal", *signal)

    def type(self, rows, wait=True):
        commands, last = [], None
        for time, code, down in key_changes(rows):
            commands += ["sleep", f"{(time - last) / 1000:.3f}"] if last is not None and time > last else []
            commands += ["keydown" if down else "keyup", "--delay", "0", f"{code + 8:03}"]
            last = time
        typing = self.spawn(program("xdotool"), *commands)
        assert not wait or typing.wait() == 0
        return typing

    def configure(self, daemon, device, password, **settings):
        (folder := self.folder / ".config/stillyou").mkdir(parents=True, exist_ok=True)
        (folder / "agent-password").touch(0o600)
        (folder / "agent-password").write_text(password)
        where = {"device": device, "broker": f"mqtt://127.0.0.1:{daemon.mqtt_port}", "url": daemon.url}
        (folder / "agent.yaml").write_text(yaml.safe_dump(where | settings))

    def start_agent(self, waits=None):
        """`waits` shortens the agent's own, as in {"screen.LOCK_SECONDS": 1}."""
        changes = "".join(f"stillyou.agent.{name} = {seconds}; " for name, seconds in (waits or {}).items())
        hurried = sys.executable, "-c", f"import stillyou.agent.agent; {changes}import stillyou.__main__"
        self.agent = self.spawn(*hurried if waits else STILLYOU, "agent")
        until(lambda: self.agent.poll() is not None or self.status().get("state"), 90)
        assert self.agent.poll() is None

    def status(self):
        """What `stillyou agent status --json` prints, without the cost of starting it."""
        with socket.socket(socket.AF_UNIX) as agent, suppress(OSError, ValueError):
            agent.connect(self.env["XDG_RUNTIME_DIR"] + "/stillyou/agent.sock")
            agent.sendall(b'{"command": "status"}\n')
            return json.loads(agent.recv(1 << 16))
        return {}

    def await_capture(self, on=True):
        until(lambda: self.status()["capturing"] == on)

    def cli(self, *arguments, **options):
        return cli(*arguments, env=self.env, **options)
