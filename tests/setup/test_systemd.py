"""The shipped units and the installer, under a real systemd."""

import json
import re
import subprocess

import pytest

from rigs import ROOT, program, until
from rigs.desktop import LOGIND, MOCK, Desktop
from rigs.keyboards import Keyboard
from rigs.machine import OWNER, Machine
from rigs.strokes import typed

UNITS = ROOT / "systemd"


@pytest.mark.parametrize("unit", ["stillyou.service", "stillyou-keyboard.service"])
def test_the_system_units_are_rated_well(unit):
    command = program("systemd-analyze"), "security", "--offline=true", UNITS / "system" / unit
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"Overall exposure level for \S+ (\d+\.\d)", report)[1]) <= 2.0


def test_the_daemon_reloads_is_restarted_when_hung_and_stops_cleanly():
    with Machine() as machine:
        machine.write("etc/systemd/system/stillyou.service", (UNITS / "system/stillyou.service").read_text())
        machine.write("etc/systemd/system/stillyou.service.d/soon.conf", "[Service]\nWatchdogSec=4\nRestartSec=3\n")
        machine.write("etc/stillyou/config.yaml", "state_dir: /var/lib/stillyou\n")
        machine.run("systemd-sysusers", "/opt/code/stillyou/systemd/system/stillyou.sysusers")
        machine.run("systemctl", "start", "stillyou")
        first = machine.show("stillyou", "MainPID")
        as_daemon = "setpriv", "--reuid=stillyou", "--regid=stillyou", "--clear-groups"
        machine.run(*as_daemon, "/opt/stillyou/bin/python", "-m", "stillyou", "device", "add", "laptop")

        machine.run("systemctl", "reload", "stillyou")
        until(lambda: "the config was reloaded" in (machine.root / "log").read_text())
        started = int(machine.show("stillyou", "ActiveEnterTimestampMonotonic"))
        until(lambda: int(machine.show("stillyou", "WatchdogTimestampMonotonic")) > started + 5e6)
        assert machine.show("stillyou", "MainPID") == first

        machine.run("systemctl", "kill", "--signal=STOP", "stillyou")
        until(lambda: machine.show("stillyou", "Result") == "watchdog")
        until(lambda: machine.show("stillyou", "ActiveState") == "active", 90)
        assert machine.show("stillyou", "NRestarts") == "1"
        assert machine.show("stillyou", "MainPID") != first

        machine.run("systemctl", "stop", "stillyou")
        assert (machine.show("stillyou", "Result"), machine.show("stillyou", "ExecMainStatus")) == ("success", "0")


def test_one_command_guards_a_wayland_laptop_and_one_undoes_it():
    def files(folder):
        return sorted(path for path in (machine.root / folder).rglob("*") if not path.is_dir())

    with Machine() as machine:
        machine.run("systemctl", "start", "logind", "owner")
        machine.run("systemctl", "--user", "start", "dbus.socket", "notifications", owner=True)
        desktop = Desktop(kind="wayland", locker=False)
        desktop.env["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={machine.root}/run/dbus/system_bus_socket"
        desktop.env["XDG_RUNTIME_DIR"] = f"{machine.root}/run/owner"
        until(lambda: desktop.call(LOGIND, "", MOCK, "GetCalls", check=False))
        keyboard = Keyboard(machine.root, 0)
        machine.run("chown", "root:input", "/dev/input/event0")
        keyboard.node.chmod(0o660)
        machine.write("opt/bin/swaylock", "#!/bin/sh\ngrep NoNewPrivs /proc/self/status > ~/.locker\nexec sleep 60\n")
        (machine.root / "opt/bin/swaylock").chmod(0o755)
        wayland = {"owner": True, "XDG_SESSION_TYPE": "wayland", "PATH": "/opt/bin:/usr/bin"}
        machine.run("systemctl", "--user", "import-environment", "PATH", **wayland)
        units_before = files("etc/systemd")

        machine.stillyou("install", "--keyboard")
        assert "registered the device laptop for the user owner" in machine.stillyou("install", **wayland).stdout
        assert desktop.status()["session"] is None
        desktop.log_in("c1", OWNER)
        until(lambda: desktop.status()["capturing"], 60)
        keyboard.type(typed(300))
        until(lambda: desktop.status()["state"]["progress"] > 0)

        findings = [
            json.loads(line) for line in machine.stillyou("doctor", "--json", "--lock", **wayland).stdout.splitlines()
        ]
        assert {finding["result"] for finding in findings} == {"ok"}
        assert {finding["check"] for finding in findings} >= {"broker", "isolation", "capture", "notices", "locker"}
        assert (machine.root / "home/owner/.locker").read_text().split() == ["NoNewPrivs:", "0"]  # it can use PAM
        (machine.root / "home/owner/.locker").unlink()

        assert "registered" not in machine.stillyou("install", **wayland).stdout
        machine.run("pgrep", "-x", "sleep")  # the locker has outlived the agent
        assert machine.stillyou("uninstall", owner=True, check=False).returncode == 1  # unconfirmed
        machine.stillyou("uninstall", "--yes", owner=True)
        machine.stillyou("uninstall", "--keyboard")
        assert (files("home/owner"), files("var/lib"), files("etc/systemd")) == ([], [], units_before)
        assert machine.run("pgrep", "-f", "m stillyou", check=False).stdout == ""
