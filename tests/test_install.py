"""What a user installs runs the demo, far from the checkout."""

import os
import site
import subprocess
import sys

import pytest

from rigs import ROOT, program


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_the_demo(tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        if not (ROOT / ".git").exists() or not program("git"):
            pytest.skip("needs a git checkout")
        package = f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", package], check=True)

    # The dependencies are this environment's; without its site set-up, the checkout itself cannot be imported.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])}
    (empty := tmp_path / "empty").mkdir()
    command = [sys.executable, "-S", tmp_path / "site/bin/stillyou", "demo"]
    demo = subprocess.run(command, cwd=empty, env=env, capture_output=True, text=True)
    assert (demo.returncode, demo.stderr) == (0, "")
    events = [line.split()[1] for line in demo.stdout.splitlines() if "event:" in line]
    assert events == ["enrolled", "reauth", "lock", "cleared", "enrolled", "reauth"]
    assert "simulated" in demo.stdout
    assert not list(empty.iterdir())
