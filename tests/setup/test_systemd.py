"""The shipped units, under a real systemd."""

import re
import subprocess

import pytest

from rigs import ROOT, program, until
from rigs.machine import Machine

UNITS = ROOT / "systemd"


@pytest.mark.parametrize("unit", ["stillyou.service", "stillyou-keyboard.service", "stillyou-guard@.service"])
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
