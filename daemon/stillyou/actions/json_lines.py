"""A file with one event a line, for a SIEM's collector to follow."""

import asyncio
import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from stillyou.actions.base import Action, EventTypes, Failed, Integration, Notice
from stillyou.messages.duration import Duration
from stillyou.messages.events import DEVICE_EVENTS
from stillyou.system import native

APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | native.WRITE_THROUGH


class JsonLines(Integration, frozen=True, kw_only=True, tag="json_lines"):
    file: Path
    events: EventTypes = (*DEVICE_EVENTS, "audit")
    unenforced: bool = True
    expires: Duration = Duration("7d")

    def open(self) -> Action:
        return _Writer(self.file)


class _Writer(Action):
    def __init__(self, file: Path) -> None:
        self._file, self._thread = file, ThreadPoolExecutor(1, "json-lines")

    async def send(self, notice: Notice) -> None:
        try:
            await asyncio.wrap_future(self._thread.submit(self._append, msgspec.json.encode(notice.event) + b"\n"))
        except OSError as error:
            raise Failed(f"cannot write to {self._file}: {error.strerror}") from None

    def _append(self, line: bytes) -> None:
        """Opens the file anew, so that it can be rotated without a signal."""
        with os.fdopen(os.open(self._file, APPEND, 0o600), "wb", buffering=0) as stream:
            if (written := os.write(stream.fileno(), line)) < len(line):
                stream.truncate(stream.tell() - written)  # half a line would spoil the next
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
