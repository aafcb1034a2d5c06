"""Logs for journald or a terminal. No message's content is ever in them."""

import logging
import os
import sys
import time
import traceback

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class _Journal(logging.Formatter):
    """journald adds the time, and reads the priority from the start of each line."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(f"<{_PRIORITIES[record.levelno]}>{line}" for line in super().format(record).splitlines())


def configure(level: str) -> None:
    """Only stillyou's own logs get more talkative: a library's debug log may quote payloads."""
    handler = logging.StreamHandler(sys.stderr)
    terminal = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Journal() if "JOURNAL_STREAM" in os.environ else terminal)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("stillyou").setLevel(level.upper())


def unexpected(log: logging.Logger, what: str, error: BaseException) -> None:
    """Log where a bug struck, without the exception's text, which might quote input."""
    log.error("%s: %s at\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)).rstrip())


class Trouble:
    """A condition that is logged when it begins and when it ends, not each time that it is met."""

    def __init__(self, log: logging.Logger, relief: str) -> None:
        self._log, self._relief = log, relief
        self._since: float | None = None

    def __bool__(self) -> bool:
        return self._since is not None

    def begin(self, complaint: str) -> None:
        if self._since is None:
            self._since = time.monotonic()
            self._log.error("%s", complaint)

    def end(self) -> float:
        """Returns how long it lasted."""
        since, self._since = self._since, None
        if since is None:
            return 0.0
        self._log.info("%s", self._relief)
        return time.monotonic() - since
