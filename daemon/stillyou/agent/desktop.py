"""The desktop's environment, its programs and its notifications."""

import asyncio
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain

from dbus_fast import Message, Variant

from stillyou.agent.bus import Service
from stillyou.agent.errors import Fault

log = logging.getLogger(__name__)


def _supervised() -> bool:
    return "INVOCATION_ID" in os.environ


async def adopt_environment() -> None:
    """Under systemd the agent may start before the desktop has said where its display is."""
    if _supervised():
        systemd = Service("org.freedesktop.systemd1", system=False)
        with suppress(Fault):
            for assignment in await systemd.get("org.freedesktop.systemd1.Manager", "Environment"):
                name, _, value = assignment.partition("=")
                if name in ("DISPLAY", "XAUTHORITY"):
                    os.environ[name] = value
        systemd.close()


async def run(command: Sequence[str]) -> bool:
    """Run a program to its end, and say whether it succeeded. Cancelling leaves it running.

    Under systemd it gets a unit of its own. In the agent's sandbox a locker could not check a password, and it would
    die with the agent.
    """
    name = command[0]
    if _supervised():
        options = "--user --wait --collect --quiet --service-type=oneshot --property=KillMode=process"
        literal = [word.replace("$", "$$") for word in command]
        command = ["systemd-run", *options.split(), "--description=Started by stillyou", "--", *literal]
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=asyncio.subprocess.DEVNULL, start_new_session=True
        )
    except OSError as error:
        log.error("cannot run %s: %s", name, error.strerror)
        return False
    return await process.wait() == 0


class Notice:
    """One notification at a time. A desktop without notifications is no obstacle to anything else."""

    def __init__(self) -> None:
        self._service = Service("org.freedesktop.Notifications", system=False, on_signal=self._receive)
        self._id = 0
        self._actions: dict[str, Callable[[], None]] = {}
        self._turn = asyncio.Lock()

    async def show(self, title: str, text: str, buttons: Mapping[str, Callable[[], None]] | None = None) -> None:
        """One with buttons is urgent, and so stays until it is withdrawn. A click on its text presses the first."""
        labels = {"default": next(iter(buttons))} | {label: label for label in buttons} if buttons else {}
        hints = {"urgency": Variant("y", 2 if buttons else 1)}
        async with self._turn:
            self._actions = {key: buttons[label] for key, label in labels.items()} if buttons else {}
            try:
                notification = "stillyou", self._id, "security-high", title, text, [*chain(*labels.items())], hints, -1
                self._id = (await self._service.send("Notify", "susssasa{sv}i", *notification)).body[0]
            except Fault as fault:
                log.warning("cannot show a notification: %s", fault)

    async def check(self) -> None:
        """Raise a `Fault` unless the desktop shows notifications."""
        with closing(self._service):
            await self._service.send("GetCapabilities")

    async def withdraw(self) -> None:
        async with self._turn:
            shown, self._id, self._actions = self._id, 0, {}
            if shown:
                with suppress(Fault):
                    await self._service.send("CloseNotification", "u", shown)

    def _receive(self, signal: Message) -> None:
        if signal.member == "ActionInvoked" and signal.body[:1] == [self._id] and signal.body[1] in self._actions:
            self._actions[signal.body[1]]()
