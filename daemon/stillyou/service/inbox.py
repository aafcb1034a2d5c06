"""Messages waiting to be scored: a lane for each device, so that none can delay another."""

from collections import OrderedDict, deque
from collections.abc import Callable

from stillyou.messages.wire import MAX_BYTES, MAX_PHOTO_BYTES, BadMessage, too_large

BURST = 2000.0  # messages that a device may send at once, to catch up
RATE = 100.0  # and then in a second
BYTES_A_MESSAGE = 16_384  # a larger one counts as several
BACKLOG = 8000.0  # for all devices together; beyond it, those with more than their share are shed

Receipt = Callable[[BadMessage | None], None]
# device, kind, payload, who waits to hear of its fate, and its position in a cluster's stream
Envelope = tuple[str, str, bytes, Receipt | None, int]

FLOOD = BadMessage("flood", f"the device sends more than {RATE:.0f} messages a second")
OVERLOADED = BadMessage("overloaded", "the daemon has more input than it can score")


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
        self.backlog = 0
        self._allowances: dict[str, Allowance] = {}
        self._lanes: OrderedDict[str, deque[Envelope]] = OrderedDict()  # those with messages, the next first

    def put(self, message: Envelope, now: float) -> BadMessage | None:
        """Returns why the message was not taken, if it was not."""
        device, kind, payload, _, _ = message
        if len(payload) > (limit := MAX_PHOTO_BYTES if kind == "answer" else MAX_BYTES):
            return too_large(limit)
        if not (allowance := self._allowances.get(device)):
            allowance = self._allowances[device] = Allowance(BURST, RATE)
        if not allowance.spend(cost := 1 + len(payload) // BYTES_A_MESSAGE, now):
            return FLOOD
        lane = self._lanes.get(device)
        if self.backlog >= BACKLOG and self._sheds(kind, len(lane or ())):
            return OVERLOADED
        if lane is None:
            lane = self._lanes[device] = deque()
        lane.append(message)
        self.backlog += cost
        return None

    def _sheds(self, kind: str, waiting: int) -> bool:
        over_its_share = waiting * len(self._lanes) >= BACKLOG and kind not in ("answer", "status")
        return over_its_share or self.backlog >= 4 * BACKLOG

    def take(self, budget: int) -> list[Envelope]:
        """One message of each device in turn."""
        taken, lanes, left = [], self._lanes, self.backlog - budget
        while lanes and self.backlog > left:
            device, lane = lanes.popitem(last=False)
            taken.append(message := lane.popleft())
            self.backlog -= 1 + len(message[2]) // BYTES_A_MESSAGE
            if lane:
                lanes[device] = lane
        return taken

    def forget_idle(self, now: float) -> None:
        self._allowances = {name: its for name, its in self._allowances.items() if now - its.stamp < BURST / RATE}
