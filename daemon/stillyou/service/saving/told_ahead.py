"""Changes that have been told before they were saved. The daemon's lookups show them, and the reserve holds them."""

import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

from stillyou.decision.device import Device
from stillyou.service import logs
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import Change
from stillyou.service.store.reserve import Reserve

log = logging.getLogger(__name__)

DISK_WAITS = 0.03  # seconds. A write takes microseconds, unless the disk stalls


class ToldAhead:
    def __init__(self, reserve: Reserve, database: Database) -> None:
        self.reserve, self._database = reserve, database
        self.changes: Mapping[Device, Change] = {}
        self._trouble = logs.Trouble(log, "the reserve works again")
        self._writer, self._flusher = ThreadPoolExecutor(1, "reserve"), ThreadPoolExecutor(1, "reserve-flush")
        self._writing: Future[None] | None = None

    def replace(self, changes: Mapping[Device, Change]) -> None:
        """It returns when they would outlast a crash, or when a lock can wait no longer for that."""
        self.changes, stalled = changes, self._writing and not self._writing.done()
        self._database.unsaved.changes = {change.name: change for change in changes.values()}
        if self._writing:
            self._writing.cancel()  # unless it has begun
        self._writing = self._writer.submit(self._write, changes)
        wait([self._writing], 0 if stalled else DISK_WAITS)

    def close(self) -> None:
        self._writer.shutdown()
        self._flusher.shutdown(cancel_futures=True)
        self.reserve.close()

    def _write(self, changes: Mapping[Device, Change]) -> None:
        try:
            self.reserve.keep(changes.values(), self._database.cipher)
        except OSError as error:
            self._trouble.begin(f"unsaved changes would not outlast a restart: {self.reserve.path}: {error}")
        else:
            self._trouble.end()
        self._flusher.submit(self.reserve.sync)
