"""What can be shown of the containers without a container engine."""

import shutil
import subprocess
import sys
import time
import tomllib

import yaml

from rigs import ROOT, free_port, until
from rigs.daemon import STILLYOU, cli
from rigs.mosquitto import Mosquitto

CONTAINER = ROOT / "deploy/container"


def test_the_composed_config_serves_over_tls_and_passes_its_health_check(tmp_path):
    port = str(free_port())
    check = yaml.safe_load((CONTAINER / "compose.yaml").read_text())["services"]["stillyou"]["healthcheck"]["test"]

    def healthy():
        return not subprocess.run(
            [sys.executable, "-c", check[-1].replace("8321", port)], capture_output=True
        ).returncode

    with Mosquitto(tmp_path) as broker:
        shutil.copy(broker.ca_file, broker.folder / "ca.crt")
        config = (CONTAINER / "config/config.yaml").read_text()
        for there, here in {
            "stillyou.example.org": "localhost",
            "8883": broker.tls_port,
            "8321": port,
            "host: 0.0.0.0": f"port: {port}",
            "/run/secrets/tls": broker.folder,
            "/var/lib/broker-login": broker.folder,
        }.items():
            assert there in config
            config = config.replace(there, str(here))
        (tmp_path / "config.yaml").write_text(config)
        options = ["--config", tmp_path / "config.yaml", "--state-dir", tmp_path / "state"]
        assert not healthy()
        with subprocess.Popen([*STILLYOU, "serve", *options]) as daemon:
            try:
                until(lambda: healthy() or time.sleep(0.5), 90)
                assert "laptop" in cli("device", "add", "laptop", *options).stdout
            finally:
                daemon.kill()
        assert "laptop" in (broker.folder / "accounts.json").read_text()


def test_the_build_context_has_every_folder_that_the_wheel_packs():
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert "models" in wheel["force-include"]
    assert wheel["force-include"].keys() <= let_in
