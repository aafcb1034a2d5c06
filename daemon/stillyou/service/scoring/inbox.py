"""What waits to be handled: a lane for each device, so that none can delay another."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stillyou.decision.device import Device
from stillyou.messages.events import Event
from stillyou.messages.wire import MAX_BYTES, MAX_PHOTO_BYTES, BadMessage, too_large

BURST = 2000.0  # messages that a device may send at once, to catch up
RATE = 100.0  # and then in a second
BYTES_A_MESSAGE = 16_384  # a larger one counts as several
BACKLOG = 8000.0  # for all devices together; beyond it, those with more than their share are shed

FLOOD = BadMessage("flood", f"the device sends more than {RATE:.0f} messages a second")
OVERLOADED = BadMessage("overloaded", "the daemon has more input than it can score")

Action = Callable[[Device, float], object]  # given the time


class Envelope(NamedTuple):
    """A device's message, or an `action` of the daemon's that must wait its turn behind them."""

    device: str
    kind: str
    payload: bytes = b""
    reply: asyncio.Future[list[Event] | BadMessage] | None = None  # for one who waits to hear of its fate
    position: int = 0  # in a cluster, the stream's time stamp in ns
    rewound: bool = False  # another worker may have handled it already
    action: Action | None = None

    @property
    def cost(self) -> int:
        return 1 + len(self.payload) // BYTES_A_MESSAGE


class Allowance:
    """A token bucket."""

    __slots__ = ("burst", "left", "rate", "stamp")

    def __init__(self, burst: float, rate: float) -> None:
        self.burst, self.rate, self.left, self.stamp = burst, rate, burst, 0.0

    def spend(self, cost: float, now: float) -> bool:
        left = min(self.burst, self.left + (now - self.stamp) * self.rate)
        self.left, self.stamp = left - cost if left >= cost else left, now
        return left >= cost


class Inbox:
    def __init__(self) -> None:
        self.backlog = self.offered = 0  # the cost of what waits, and of all that ever came
        self._allowances: dict[str, Allowance] = {}
        self._lanes: OrderedDict[str, deque[Envelope]] = OrderedDict()  # those with messages, the next first

    def put(self, envelope: Envelope, now: float) -> BadMessage | None:
        """Returns why it was not taken, if it was not."""
        device, cost = envelope.device, envelope.cost
        self.offered += cost
        lane = self._lanes.get(device)
        if not envelope.action:
            if len(envelope.payload) > (limit := MAX_PHOTO_BYTES if envelope.kind == "answer" else MAX_BYTES):
                return too_large(limit)
            if not (allowance := self._allowances.get(device)):
                allowance = self._allowances[device] = Allowance(BURST, RATE)
            if not allowance.spend(cost, now):
                return FLOOD
            if self.backlog >= BACKLOG and self._sheds(envelope.kind, len(lane or ())):
                return OVERLOADED
        if lane is None:
            lane = self._lanes[device] = deque()
        lane.append(envelope)
        self.backlog += cost
        return None

    def _sheds(self, kind: str, waiting: int) -> bool:
        over_its_share = waiting * len(self._lanes) >= BACKLOG and kind not in ("answer", "status")
        return over_its_share or self.backlog >= 4 * BACKLOG

    def turns(self) -> Iterator[str]:
        """Each device that has something waiting, once. One that has had its turn goes to the back."""
        for _ in range(len(self._lanes)):
            self._lanes.move_to_end(device := next(iter(self._lanes)))
            yield device

    def peek(self, device: str) -> Envelope | None:
        return lane[0] if (lane := self._lanes.get(device)) else None

    def pop(self, device: str) -> Envelope:
        envelope = (lane := self._lanes[device]).popleft()
        self.backlog -= envelope.cost
        if not lane:
            del self._lanes[device]
        return envelope

    def withdraw(self, device: str, chosen: Callable[[Envelope], object] = bool) -> list[Envelope]:
        """Take the chosen ones out of a lane."""
        lane = self._lanes.pop(device, deque())
        if left := deque(envelope for envelope in lane if not chosen(envelope)):
            self._lanes[device] = left
        taken = [envelope for envelope in lane if chosen(envelope)]
        self.backlog -= sum(envelope.cost for envelope in taken)
        return taken

    def forget_idle(self, now: float) -> None:
        self._allowances = {name: its for name, its in self._allowances.items() if now - its.stamp < BURST / RATE}
