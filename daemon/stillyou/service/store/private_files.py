"""Small files beside the database, which must be whole and on the disk before it relies on them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stillyou.system import native


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """An empty private file beside it, which is gone afterwards."""
    number, name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".partial")
    try:
        os.close(number)
        native.make_private(Path(name))
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def write(path: Path, text: str, *, replace: bool = True) -> None:
    with draft_of(path) as draft:
        with draft.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            path.touch(0o600, exist_ok=False)
        else:
            native.inherit_owner(draft)
        draft.replace(path)
    native.sync_folder(path.parent)
