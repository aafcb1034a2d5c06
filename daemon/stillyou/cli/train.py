"""`stillyou train`: make the models, and the constants of the other methods, from recordings."""

import json
import shutil
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stillyou.cli.lab import Recordings
from stillyou.service.errors import Problem
from stillyou.verifiers.model import SHIPPED

app = typer.Typer(no_args_is_help=True, help="Train a model on recordings. Run it again to resume.")

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model: a new or an empty one.")]


class Recipe(StrEnum):
    shipped = "shipped"
    paper = "paper"
    fine_tune = "fine-tune"


@app.command()
def keys(
    paths: Recordings,
    out: Out,
    recipe: Annotated[Recipe, typer.Option(help="Ours, TypeNet II's as published, or adapt a model.")] = Recipe.shipped,
    size: Annotated[int | None, typer.Option(min=2, max=512, help="Of an embedding.", show_default="128")] = None,
    base: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The model to start from.", show_default="none; the shipped one to fine-tune"),
    ] = None,
    calibrate_on: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Other typing, whose every second person helps to calibrate. Repeatable."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, show_default="14000, or 300 to fine-tune")] = None,
    batch: Annotated[int, typer.Option(min=2, help="People in each step.")] = 512,
) -> None:
    """Train the typing model, and print its error rates on people set aside."""
    if size and (base or recipe is Recipe.fine_tune):
        raise Problem("a model keeps the size of its base; leave out --size")
    if base and recipe is Recipe.paper:
        raise Problem("the paper's recipe starts from no model; leave out --base")
    if calibrate_on and recipe is Recipe.fine_tune:
        raise Problem("fine-tuning keeps the calibration of its base; leave out --calibrate-on")
    from stillyou.lab import recordings
    from stillyou.lab.training import keys

    _claim(out)
    table = recordings.read(paths, "keys").table
    if recipe is Recipe.fine_tune:
        _print(keys.fine_tune(table, out, base or SHIPPED / "keys", steps=steps or 300, batch=batch))
    else:
        others = [recordings.read([path], "keys").table for path in calibrate_on or ()]
        paper, size, steps = recipe is Recipe.paper, size or 128, steps or 14_000
        _print(keys.train(table, out, paper=paper, size=size, steps=steps, batch=batch, base=base, calibrate_on=others))


@app.command()
def motion(
    paths: Recordings,
    out: Out,
    steps: Annotated[int | None, typer.Option(min=1, show_default="as for the shipped model")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train the motion encoder on tables of people walking, one file or folder for each data set."""
    from stillyou.lab.training import motion
    from stillyou.lab.training.loop import workplace

    _claim(out)
    work = workplace(out, [path.resolve() for path in paths], steps, seed)
    motion.train(paths, work, steps or motion.STEPS, seed).save(out)
    shutil.rmtree(work)


@app.command()
def pointer(paths: Recordings, out: Out, seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0) -> None:
    """Train the pointer model, and print its error rates on people set aside."""
    from stillyou.lab import recordings
    from stillyou.lab.training import pointer

    _claim(out)
    model, figures = pointer.train(recordings.read(paths, "pointer").table, seed)
    model.save(out)
    _print(figures)


@app.command()
def pin(keyboard: Path, touch: Path, out: Out) -> None:
    """Fit the constants of PIN entry to a table from keyboards and one from touch screens."""
    from stillyou.lab import recordings
    from stillyou.lab.training import pin

    _claim(out)
    _print(pin.train(recordings.read([keyboard], "pin").table, recordings.read([touch], "pin").table, out))


@app.command()
def signature(table: Path, out: Out) -> None:
    """Fit the constants of signatures to a table with skilled forgeries."""
    from stillyou.lab import recordings
    from stillyou.lab.training import signature

    _claim(out)
    _print(signature.train(recordings.read([table], "signature").table, out))


def _claim(out: Path) -> None:
    """Before hours of work: the folder can be written, and nothing in it would be lost or taken for the model's."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(not path.name.startswith("unfinished-") for path in out.iterdir()):
            raise Problem(f"{out} is not empty; name a new folder")
    except OSError as error:
        raise Problem(f"cannot use the folder {out}: {error.strerror}") from None


def _print(figures: dict[str, float]) -> None:
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
