"""What has happened in the engine since its caller last looked."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stillyou.messages.check_in import Confirmation
from stillyou.messages.events import Event

if TYPE_CHECKING:
    from stillyou.decision.device import Device


@dataclass
class Journal:
    events: list[Event] = field(default_factory=list)
    urgent: set["Device"] = field(default_factory=set)  # to be saved at once
    touched: dict["Device", None] = field(default_factory=dict)  # to be saved in time, longest waiting first
    waiting: set["Device"] = field(default_factory=set)  # those that the passing of time alone will change
    confirmations: dict[str, Confirmation] = field(default_factory=dict)  # by device, for its check-in
    hears_answers_late: bool = False  # answers may be waiting in a queue, so only the caller lets a challenge run out
