"""The installer's choices, with a `systemctl` that only succeeds. test_systemd.py has the real one."""

import json
import os
import sys
from pathlib import Path

import pytest

from rigs.daemon import cli
from stillyou.setup import keyboard, units


@pytest.fixture
def stillyou(tmp_path):
    (tmp_path / "systemctl").write_text("#!/bin/sh\n")
    (tmp_path / "systemctl").chmod(0o755)
    (tmp_path / ".config/stillyou").mkdir(parents=True)
    env = {"HOME": str(tmp_path), "PATH": str(tmp_path)}
    return lambda *arguments, **options: cli(*arguments, env=env, **options)


def test_the_users_own_config_and_devices_survive(stillyou, tmp_path):
    (config := tmp_path / ".config/stillyou/config.yaml").write_text("broker: {port: 18830}\n")
    stillyou("device", "add", "phone")
    stillyou("install", "--device", "laptop")
    assert "mqtt://127.0.0.1:18830" in config.with_name("agent.yaml").read_text()
    assert config.with_name("agent-password").stat().st_mode & 0o777 == 0o600
    assert "kept" in stillyou("uninstall", "--yes").stdout
    assert [json.loads(line)["device"] for line in stillyou("device", "list", "--json").stdout.splitlines()] == [
        "phone"
    ]
    assert (list(config.parent.iterdir()), config.read_text()) == ([config], "broker: {port: 18830}\n")


def test_an_agent_for_a_daemon_elsewhere_gets_no_daemon(stillyou, tmp_path):
    folder = tmp_path / ".config/stillyou"
    (folder / "agent.yaml").write_text("device: laptop\nbroker: mqtts://broker.invalid\nurl: https://daemon.invalid\n")
    assert "cannot read the device's password" in stillyou("install", check=False).stderr
    (folder / "agent-password").touch(0o600)
    (folder / "agent-password").write_text("secret")
    stillyou("install")
    assert [unit.name for unit in (tmp_path / ".config/systemd/user").iterdir()] == ["stillyou-agent.service"]
    stillyou("uninstall")
    assert sorted(file.name for file in folder.iterdir()) == ["agent-password", "agent.yaml"]


def test_a_mistake_is_named_before_anything_is_changed(stillyou, tmp_path):
    def refusal(*arguments):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        done = stillyou(*arguments, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        return done.stderr

    assert "1 to 64" in refusal("install", "--device", "My Laptop")
    stillyou("install", "--device", "laptop")
    assert "already the device laptop" in refusal("install", "--device", "other")
    (config := tmp_path / ".config/stillyou/config.yaml").write_text("polcy: {}\n")
    assert "line 1: polcy" in refusal("install")
    assert "line 1: polcy" in refusal("uninstall", "--yes")
    config.unlink()
    assert "erased the device laptop" in stillyou("uninstall", "--yes").stdout
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["systemctl"]


def test_odd_paths_stay_paths_in_a_unit(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/100%/python")
    monkeypatch.setenv("XDG_CONFIG_HOME", '/a "b"/$c')
    expected = r'ExecStart="/my env/100%%/python" -P -m stillyou agent --config "/a \"b\"/$$c/stillyou/agent.yaml"'
    assert expected in units.render("user/stillyou-agent.service").splitlines()


def test_the_keyboard_reader_runs_only_code_that_is_roots_alone(tmp_path):
    assert keyboard.first_exposed([Path("/usr/bin/env")], tmp_path) is None
    (module := tmp_path / "module.py").touch()
    if not os.geteuid():
        os.chown(module, 1000, 0)
    assert keyboard.first_exposed([], tmp_path) == module
