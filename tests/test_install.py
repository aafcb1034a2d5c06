"""What a user installs runs the demo, far from the checkout."""

import ast
import os
import site
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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
    assert events == ["enrolled", "reauth", "lock", "cleared", *["enrolled", "reauth"] * 2]
    assert "simulated" in demo.stdout
    assert not list(empty.iterdir())


def test_whatever_is_imported_is_declared():
    """Not merely installed along with something else. paho is the half of aiomqtt that its own manual uses."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *chain(*project["optional-dependencies"].values()), "paho-mqtt"]
    declared, providers = {canonicalize_name(Requirement(each).name) for each in wanted}, packages_distributions()
    imported = set()
    for node in (node for file in (ROOT / "daemon").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Import):
            imported.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    foreign = (imported - sys.stdlib_module_names - {"stillyou"}) & providers.keys()
    assert "scipy" in foreign
    assert {name for name in foreign if declared.isdisjoint(map(canonicalize_name, providers[name]))} == set()
