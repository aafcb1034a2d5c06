"""A last will is believed only after a moment: a broker that stops sends everyone's, and so does a reconnection."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from stillyou.decision.intake import ORDINARY_EXITS
from stillyou.messages.control import Status
from stillyou.messages.wire import BadMessage, decode
from stillyou.service.scoring.inbox import Envelope

GRACE = 2.0  # seconds


class Disconnects:
    def __init__(self, believe: Callable[[Envelope], None], dismiss: Callable[[Envelope], None]) -> None:
        self._believe, self._dismiss = believe, dismiss
        self._held: dict[str, tuple[Envelope, asyncio.TimerHandle]] = {}

    def holds(self, message: Envelope) -> bool:
        """Given each `in/status`. Any later one overtakes a held will."""
        device, payload = message.device, message.payload
        with suppress(BadMessage):
            status = decode(payload, Status)
            self._drop(device)
            if not status.online and status.reason not in ORDINARY_EXITS:
                self._held[device] = message, asyncio.get_running_loop().call_later(GRACE, self._release, device)
                return True
        return False

    def drop_all(self) -> None:
        for device in list(self._held):
            self._drop(device)

    def _drop(self, device: str) -> None:
        if held := self._held.pop(device, None):
            held[1].cancel()
            self._dismiss(held[0])

    def _release(self, device: str) -> None:
        self._believe(self._held.pop(device)[0])
