"""Models on this machine, each in a folder named by its id."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from stillyou.agent.errors import Fault
from stillyou.decision.offline import Copy
from stillyou.verifiers.model import PARTS, SETTINGS, SHIPPED, BadModel, Model

SIGNALS = ("keys", "pointer")  # that a desktop can capture

_ID, _FILE = re.compile(r"[0-9a-f]{32}"), re.compile(r"\w[\w.-]{0,100}")


def shipped(signal: str = "keys") -> Model:
    return Model.load(SHIPPED / signal)


@cache
def shipped_id(signal: str = "keys") -> str:
    return shipped(signal).id


def of_the_pointer(model: Model) -> bool:
    return str(msgspec.json.decode(model.files.get(SETTINGS, b"{}")).get("format")).startswith("pointer-")


def pointer_ids(copy: Copy) -> list[str]:
    """Those that the pointer must go through: the daemon's current one first."""
    needed = [template.model for template in copy.templates if template.signal == "pointer"]
    return list(dict.fromkeys([copy.models.get("pointer") or shipped_id("pointer"), *needed]))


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
