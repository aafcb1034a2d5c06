"""Simulated people as tables of recordings, and the lab's commands run in this process."""

import json

import pandas as pd
from typer.testing import CliRunner

from stillyou.cli import app
from stillyou.demo.phone import Walker
from stillyou.demo.typist import Typist


def typing(subject, style, *sessions):
    """A session of each of these counts of keys."""
    return pd.concat(
        pd.DataFrame(Typist(style, session).message(keys)).assign(subject=subject, session=session)
        for session, keys in enumerate(sessions)
    )


def walking(subject, style, seconds):
    message = Walker(style).message(seconds)
    columns = {sensor[0] + axis: message[sensor][axis] for sensor in message for axis in "xyz"}
    return pd.DataFrame({"subject": subject, "t": message["accel"]["t"], **columns})


def saved(path, *tables):
    pd.concat(tables).to_csv(path, index=False)
    return path


def run(*arguments):
    """What a command prints. A refusal is raised."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def lines(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").splitlines()]
