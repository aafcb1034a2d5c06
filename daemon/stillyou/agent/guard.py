"""What the daemon's word and the owner's unlocks call for. No I/O and no clock.

The agent acts on the device's state and never on an event. The state is always the latest, and it comes again on
connecting, so a missed lock is caught up and a stale or repeated one does nothing.
"""

import math
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from stillyou.messages.events import Challenge, DeviceState

RETRY_SECONDS = 3.0
LATE_SECONDS = 30.0  # after this, an unlock no longer says who is typing now


class Report(NamedTuple):
    """A `system` answer."""

    challenge: str | None
    late: bool


@dataclass
class _Unlock:
    time: float
    sent: float | None = None
    verified_at: datetime | None = None  # the daemon's last verification when this was first sent


class Guard:
    """`unlocked` is a challenge that the owner unlocked before the agent last stopped."""

    def __init__(self, unlocked: str = "") -> None:
        self.state: DeviceState | None = None
        self.question: datetime | None = None  # the time of the alarm that an unlock has ended, until the owner replies
        self._verified = -math.inf  # the time of the last unlock that the daemon accepted
        self._unlock: _Unlock | None = None
        self._unlocked_earlier = unlocked
        self._handled: deque[tuple[str, str]] = deque(maxlen=64)

    @property
    def challenge(self) -> Challenge | None:
        return self.state.challenge if self.state and self.state.enforce else None

    @property
    def may_send(self) -> bool:
        """Typing waits for an unlock's answer, so any challenge that is open meanwhile is older than that unlock."""
        return self._unlock is None

    def hear(self, state: DeviceState) -> None:
        alarmed, self.state, unlock = self.challenge, state, self._unlock
        if state.rejected_at != self.question:
            self.question = None
        if unlock and unlock.sent is not None and state.verified_at != unlock.verified_at:
            self._unlock = None  # a verification ends every challenge, so one that is open now came later
            self._verified = unlock.time
            if alarmed and not state.challenge:
                self.question = state.rejected_at
        elif state.challenge and state.challenge.id == self._unlocked_earlier:
            self._unlock, self._unlocked_earlier = unlock or _Unlock(-math.inf), ""

    def unlocked(self, now: float) -> None:
        self._unlock = _Unlock(now)

    def just_verified(self, since: float) -> bool:
        return self._verified >= since

    def question_closed(self) -> None:
        self.question = None

    def give_up(self) -> None:
        """The daemon will never take this device's word for an unlock."""
        self._unlock = None

    def due(self, cut_off_at: datetime | None = None) -> Literal["ask", "lock"] | None:
        """What to do about the open challenge. Each step comes once, and none that an unlock has already met.

        `cut_off_at` is the time, while the broker is out of reach: pulling the cable must not outlast a challenge.
        """
        if not (self.state and (challenge := self.challenge)):
            return None
        overdue = cut_off_at and challenge.expires and cut_off_at >= challenge.expires
        step: Literal["ask", "lock"] = "lock" if overdue or self.state.state == "locked" else "ask"
        if (challenge.id, step) in self._handled:
            return None
        self._handled.append((challenge.id, step))
        return None if self._unlock else step

    def report(self, now: float) -> Report | None:
        """The answer to send now. It comes again until the state shows that it was accepted."""
        unlock, state = self._unlock, self.state
        if not (unlock and state) or (unlock.sent is not None and now - unlock.sent < RETRY_SECONDS):
            return None
        if unlock.sent is None:
            unlock.verified_at = state.verified_at
        unlock.sent = now
        return Report(state.challenge.id if state.challenge else None, now - unlock.time > LATE_SECONDS)
