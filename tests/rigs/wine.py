"""Windows's own Python under Wine, with this project installed from its wheel. It is kept between runs."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import platformdirs
from packaging.requirements import Requirement

from rigs import ROOT, program

FOLDER = platformdirs.user_cache_path("stillyou-windows")
PYTHON = FOLDER / "python"
PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", PYTHON / "Lib/site-packages"]
FOR_TESTS = ["pytest", "pytest-asyncio", "pytest-timeout", "hypothesis", "colorama"]


def windows_path(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def set_up():
    program("wine")
    if not (ready := PYTHON / "ready").exists() or ready.stat().st_mtime < (ROOT / "pyproject.toml").stat().st_mtime:
        # 3.12 calls a function that Debian's Wine lacks.
        conda = "create", "--yes", "--quiet", "--channel", "conda-forge", "--platform", "win-64", "python=3.11"
        subprocess.run([program("micromamba"), *conda, "--prefix", PYTHON], check=True)
        wheels = "--platform", "win_amd64", "--python-version", "3.11", "--only-binary=:all:"
        subprocess.run([*PIP, *wheels, *_dependencies(), *FOR_TESTS], check=True)
        _add_random_source()
        ready.touch()
    subprocess.run([*PIP, "--no-deps", ROOT], check=True)


def _dependencies():
    """pip would judge their markers by this machine."""
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        if not (marker := Requirement(line).marker) or marker.evaluate({"sys_platform": "win32"}):
            yield line.partition(";")[0]


def _add_random_source():
    """Extensions in Rust need a library that this Wine lacks. Ours forwards to the function's older twin."""
    (exports := FOLDER / "forward.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    subprocess.run([program("x86_64-w64-mingw32-as"), "-o", empty := FOLDER / "empty.o"], input=b"", check=True)
    library = PYTHON / "bcryptprimitives.dll"
    subprocess.run([program("x86_64-w64-mingw32-ld"), "--shared", "-e", "0", exports, empty, "-o", library], check=True)


def start(*arguments):
    """Python with these arguments. Wine needs pipes for all three standard streams."""
    env = os.environ | {
        "WINEPREFIX": str(FOLDER / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d",
        "WINEPATH": ";".join(map(windows_path, [PYTHON, PYTHON / "Library/bin"])),
        "PYTHONPATH": "",
    }
    words = [windows_path(each) if isinstance(each, Path) else str(each) for each in arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(["wine", PYTHON / "python.exe", *words], env=env, cwd=ROOT, text=True, **pipes)


def run(*arguments, status=0):
    with start(*arguments) as process:
        output, _ = process.communicate()
    assert process.returncode == status, output
    return output
