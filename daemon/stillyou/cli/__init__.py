"""The command line: thin commands, one module to a group. Each imports what it needs only when it runs."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from stillyou.cli import demo, device, serve, user
from stillyou.messages.wire import BadMessage
from stillyou.service.errors import Problem
from stillyou.verifiers.model import BadModel

EXTRAS = {"pandas": "lab", "pyarrow": "lab", "sklearn": "lab", "matplotlib": "lab", "torch": "train", "onnx": "train"}

# A traceback with local variables could show what someone typed.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo.demo)
app.command()(serve.serve)
app.add_typer(device.app, name="device")
app.add_typer(user.app, name="user")


@app.callback(invoke_without_command=True)
def stillyou(show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Continuous authentication: a login proves who sat down, and stillyou keeps asking whether it is still them."""
    if show_version:
        print(version("stillyou"))
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="stillyou")
    except (Problem, BadMessage, BadModel) as problem:
        sys.exit(f"stillyou: {problem}")
    except ModuleNotFoundError as missing:
        if not (extra := EXTRAS.get(missing.name or "")):
            raise
        sys.exit(f"stillyou: this needs {missing.name}; in the checkout, run: pip install '.[{extra}]'")
