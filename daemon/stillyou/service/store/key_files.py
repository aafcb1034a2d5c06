"""Key files: one key a line, as `openssl rand -base64 32` writes it."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path

from stillyou.service.errors import StoreError
from stillyou.service.store import private_files

MAX_BYTES = 1 << 20
HEADING = "# Keys to the profiles that stillyou stores. Keep this file secret, and apart from backups.\n"


def read(path: Path) -> list[bytes]:
    """It may have been through an editor or a password manager. No error quotes it."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
    except OSError as error:
        raise StoreError(f"cannot read the key file {path}: {error.strerror}") from None
    lines = [line.partition("#")[0].strip() for line in content.decode("utf-8-sig", "replace").splitlines()]
    keys = [_key(line, f"line {number} of {path}") for number, line in enumerate(lines, 1) if line]
    if not keys:
        raise StoreError(f"the key file {path} holds no key")
    return keys


def _key(line: str, place: str) -> bytes:
    if re.fullmatch(r"[0-9a-fA-F]{64}", line):
        return bytes.fromhex(line)
    if re.fullmatch(r"[A-Za-z0-9+/_-]{43}=?", line):
        return base64.urlsafe_b64decode(line[:43] + "=")
    raise StoreError(f"{place} is not a key: 32 bytes in base64, saved as UTF-8, as from 'openssl rand -base64 32'")


def write(path: Path, keys: Iterable[bytes], *, replace: bool) -> None:
    text = HEADING + "".join(f"{base64.b64encode(key).decode()}\n" for key in dict.fromkeys(keys))
    try:
        private_files.write(path, text, replace=replace)
    except OSError as error:
        raise StoreError(f"cannot write the key file {path}: {error.strerror}") from None
