"""Typing models on this machine, each in a folder named by its id."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from stillyou.agent.errors import Fault
from stillyou.verifiers.model import PARTS, SHIPPED, BadModel, Model

_ID, _FILE = re.compile(r"[0-9a-f]{32}"), re.compile(r"\w[\w.-]{0,100}")


def shipped() -> Model:
    return Model.load(SHIPPED / "keys")


@cache
def shipped_id() -> str:
    return shipped().id


def find(model_id: str, folders: Iterable[Path]) -> Model | None:
    """A damaged copy counts as none."""
    if not _ID.fullmatch(model_id):
        raise Fault("the id of a wanted model is not a hash")
    for folder in folders:
        with suppress(BadModel):
            if (model := Model.load(folder / model_id)).id == model_id:
                return model
    return None


def keep(model: Model, folder: Path) -> None:
    if not all(_FILE.fullmatch(name) and Path(name).suffix in PARTS for name in model.files):
        raise Fault(f"the model in {model.origin} holds a file that no model has")
    try:
        model.save(folder / model.id)
        for path in (folder / model.id, *(folder / model.id).iterdir()):  # a model is no secret
            path.chmod(0o755 if path.is_dir() else 0o644)
    except OSError as error:
        raise Fault(f"cannot keep a model in {folder}: {error.strerror}") from None
