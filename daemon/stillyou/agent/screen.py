"""Whether the screen is locked, and locking it. Nothing here can unlock."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from stillyou.agent import desktop
from stillyou.agent.errors import Fault
from stillyou.agent.logind import Logind, Session

log = logging.getLogger(__name__)

LOCK_SECONDS = 3.0  # for the desktop to answer logind
HOLD_SECONDS = 2.0  # a lock command that lasts this long holds the screen

# These tell logind nothing, and run only while they hold the screen. The options keep them in the foreground.
LOCKERS = {
    "wayland": ("swaylock", "hyprlock", "gtklock", "waylock"),
    "x11": ("i3lock --nofork", "xsecurelock", "slock", "xlock"),
}
_LOCKER_NAMES = {command.split()[0] for commands in LOCKERS.values() for command in commands}


class Screen:
    """`on_unlock` is called when the owner has passed the system's own login, `on_failure` when a lock gives way."""

    def __init__(
        self,
        logind: Logind,
        session: Session,
        command: Sequence[str],
        on_unlock: Callable[[], None],
        on_failure: Callable[[Fault], None],
    ) -> None:
        self.session, self._logind, self._command = session, logind, command
        self._on_unlock, self._on_failure = on_unlock, on_failure
        self._turn, self._reading = asyncio.Lock(), asyncio.Lock()
        self._locker: asyncio.Task[None] | None = None  # our lock command, while it runs
        self._hinted = False  # logind has heard of a lock since that command started
        self._command_served = False  # for the last lock, so the next need not wait for a desktop that never answers
        self._programs: dict[str, str] = {}  # by process id
        self._young: set[str] = set()

    @property
    def locked(self) -> bool:
        return self.session.locked or self._locker is not None

    def takes_keys(self) -> bool:
        """Whether what is typed now goes to this user's programs, and not to a login prompt."""
        return self.session.in_use and not self._locker and not self._locker_running()

    async def refresh(self) -> bool:
        """False once the session has ended."""
        async with self._reading:
            if not (session := await self._logind.read(self.session.path)):
                return False
            before, self.session = self.session, session
            self._hinted |= session.locked
            if before.locked and not session.locked:
                self._on_unlock()
            return True

    async def lock(self) -> None:
        """Return once the screen is known to be locked, or raise a `Fault`."""
        async with self._turn:
            if self.locked or (not self._command_served and await self._desktop_locks()):
                return
            if not self._command:
                raise Fault("the desktop did not report a lock to logind; set lock_command in agent.yaml")
            self._hinted, self._locker = False, asyncio.create_task(self._hold())
            if not (await self._becomes_locked(HOLD_SECONDS) or self._locker):
                raise Fault(f"{self._command[0]} ended at once; lock_command must run until the screen is unlocked")

    async def _desktop_locks(self) -> bool:
        try:
            await self._logind.lock(self.session)
            return await self._becomes_locked(LOCK_SECONDS)
        except Fault as fault:
            log.warning("%s", fault)
            return False

    async def _becomes_locked(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while await self.refresh() and not self.session.locked and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        return self.session.locked

    async def _hold(self) -> None:
        """A command that fails, crashes, or only hands over to another locker has not seen the owner."""
        first = last = time.monotonic()
        succeeded = await desktop.run(self._command)
        if not succeeded and self._locker_running():  # another has the screen, and we cannot see how that one ends
            while self._locker_running():  # noqa: ASYNC110
                await asyncio.sleep(0.25)
            last = time.monotonic()
            succeeded = self._hinted or await desktop.run(self._command)
        self._locker = None
        self._command_served = succeeded and not self._hinted and time.monotonic() - last >= HOLD_SECONDS
        if self._command_served:
            self._on_unlock()
        elif not self._hinted and time.monotonic() - first >= HOLD_SECONDS:  # or else `lock` reports it
            self._on_failure(Fault(f"{self._command[0]} ended without an unlock"))

    def _locker_running(self) -> bool:
        """A new process is read twice, since it may not yet have become the program that it will be."""
        known, settled = self._programs, self._programs.keys() - self._young
        running = filter(str.isdigit, os.listdir("/proc"))  # noqa: PTH208
        self._programs = {pid: known[pid] if pid in settled else _own_program(pid) for pid in running}
        self._young = {
            pid for pid, name in self._programs.items() if pid not in known or name in ("sh", *_LOCKER_NAMES)
        }
        return not _LOCKER_NAMES.isdisjoint(self._programs.values())


def _own_program(pid: str) -> str:
    """The name of a live process that this user started."""
    with suppress(OSError):
        lines = Path("/proc", pid, "status").read_text(errors="replace").split("\n")
        facts = dict(line.partition(":\t")[::2] for line in lines)
        if int(facts["Uid"].split()[0]) == os.getuid() and not facts["State"].startswith("Z"):
            return facts["Name"]
    return ""
