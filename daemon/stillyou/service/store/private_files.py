"""Small files beside the database, which must be whole and on the disk before it relies on them."""

import os
import tempfile
from pathlib import Path

from stillyou.system import native


def write(path: Path, text: str, *, replace: bool = True) -> None:
    number, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    try:
        with os.fdopen(number, "w") as file:
            native.make_private(Path(draft))
            file.write(text)
            file.flush()
            os.fsync(number)
        if not replace:
            path.touch(0o600, exist_ok=False)
        else:
            native.inherit_owner(Path(draft))
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    native.sync_folder(path.parent)
