"""What the daemon tells a device and its integrations."""

from datetime import UTC, datetime
from typing import Any, Literal, Self, get_args

from msgspec import UNSET, Struct, UnsetType, structs

State = Literal["enrolling", "trusted", "challenged", "locked", "paused"]
EventType = Literal["enrolled", "reauth", "lock", "cleared", "paused", "silent", "learned", "audit"]
DEVICE_EVENTS: tuple[EventType, ...] = get_args(EventType)[:-1]  # an entry of the audit trail goes only to integrations


class Challenge(Struct, frozen=True):
    """What to answer on `in/answer`. A lock's challenge does not expire."""

    id: str
    methods: tuple[str, ...]
    expires: datetime | None
    reason: str | None = None  # that of the event which raised it
    tries_left: int | None = None  # for a PIN or signature
    passkey: dict[str, Any] | UnsetType = UNSET  # for a browser that asks: the options of `navigator.credentials.get`


class Event(Struct, frozen=True, kw_only=True):
    """`out/event`. On `cleared`, `method` and `by` say how the owner was verified and who vouched for it."""

    v: int = 1
    id: str
    seq: int
    time: datetime
    type: EventType
    device: str
    user: str
    reason: str
    detail: str
    trust: float
    enforce: bool
    challenge: Challenge | None = None
    method: str | None = None
    by: str | None = None
    template: str | UnsetType = UNSET  # on `learned`, its id: forgetting it undoes the event
    reported: bool | UnsetType = UNSET  # it happened on a guard's device, at `time`, and changed nothing here
    differences: dict[str, tuple[float, float]] | UnsetType = UNSET  # at an alarm, trait -> (usual, seen)

    def public(self) -> Self:
        """Without the differences, which can hint at a person's health."""
        return structs.replace(self, differences=UNSET)


class DeviceState(Struct, frozen=True, kw_only=True):
    """`out/state`. `unscorable` says why input is not being scored; `seq` is that of the last event."""

    state: State
    trust: float
    progress: float
    last_evidence: datetime | None
    verified_at: datetime | None
    models: tuple[str, ...]
    challenge: Challenge | None
    enforce: bool
    seq: int
    unscorable: str | None = None
    paused_until: datetime | None = None
    rejected_at: datetime | None = None  # of the latest alarm whose input the owner can still claim
    teaching: bool = False


class Refusal(Struct, frozen=True):
    """`out/error`."""

    kind: str
    reason: str
    detail: str


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def moment_if_any(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)
