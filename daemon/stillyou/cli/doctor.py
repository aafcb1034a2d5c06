"""`stillyou doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from stillyou.cli.common import AsJson, ConfigFile, StateDir, print_json

_MARKS = {"ok": "ok ", "unknown": "?  ", "bad": "BAD"}


def doctor(
    config: ConfigFile = None,
    state_dir: StateDir = None,
    agent_config: Annotated[Path | None, typer.Option(metavar="FILE", help="The agent's YAML config.")] = None,
    lock: Annotated[bool, typer.Option("--lock", help="Also lock the screen, to see that it does.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check the config, permissions, the broker and its ACL, capture and the locker, and say what to fix."""
    from stillyou.setup.doctor import examine

    healthy = True
    for finding in examine(config, state_dir, agent_config, lock):
        healthy &= finding.result != "bad"
        if as_json:
            print_json([finding._asdict()])
        else:
            print(f"{_MARKS[finding.result]}  {finding.check:11}  {finding.text}", flush=True)
    raise typer.Exit(0 if healthy else 1)
