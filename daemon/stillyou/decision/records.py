"""What is remembered of users and devices. The store writes these as msgpack, so a new field needs a default."""

import secrets
from typing import Literal

import numpy as np
from msgspec import Struct, field

from stillyou.messages.events import State
from stillyou.verifiers.signal import Floats

DeviceKind = Literal["generic", "agent", "browser", "phone"]


def new_id() -> str:
    return secrets.token_hex(12)


class Template(Struct, kw_only=True):
    """One keyboard or posture of a user, as one model sees it. Only its device writes to it."""

    id: str = field(default_factory=new_id)
    device: str
    signal: str
    context: str
    model: str
    verified_by: str
    created: float
    needs: float  # the weight at which it is complete, and starts to judge
    weight: float = 0.0
    lapses: float | None = None  # unless a later verification confirms it
    succeeds: str | None = None  # the template of an earlier model that it replaces
    values: bytes = b""
    anchor: bytes = b""  # the values when they last came from verified input
    traits: list[float] = field(default_factory=list)  # the mean summary of what it learned

    @property
    def complete(self) -> bool:
        return self.weight >= self.needs

    @property
    def settled(self) -> bool:
        return self.complete and self.lapses is None

    def lapsed(self, now: float) -> bool:
        return self.lapses is not None and self.lapses <= now


def pack(array: Floats) -> bytes:
    return np.array(array.shape[1:] or [0], "<u4").tobytes() + array.astype("<f4").tobytes()


def unpack(packed: bytes) -> Floats:
    """A vector, or a matrix: its count of columns comes first."""
    values, columns = np.frombuffer(packed, "<f4", offset=4).copy(), int.from_bytes(packed[:4], "little")
    return values.reshape(-1, columns) if columns else values


class Exercise(Struct):
    """How far a lesson has come in one context."""

    signal: str
    weight: float = 0.0
    template: str | None = None  # the one being written
    needed: bool = False  # the profile did not already know this input
    fits: str | None = None  # the earlier template that knew it
    concluded: bool = False


class Lesson(Struct):
    """The time after a verification in which a profile may learn."""

    by: str
    opened: float
    closes: dict[str, float]  # for each signal; input moves it on
    verified: bool = True  # false for what follows enrolment, which only rounds off its template
    exercises: dict[str, Exercise] = field(default_factory=dict)  # by context
    typed: float | None = None  # when keys last came


class OpenChallenge(Struct):
    id: str
    expires: float | None
    extended: bool = False
    signed: bool = False  # the signature has passed, and the grip is still to come
    evidence: float = 0.0  # doubtful hops since it was raised


class DeviceRecord(Struct, kw_only=True):
    name: str
    user: str
    kind: DeviceKind = "generic"
    monitor: bool = False
    app_only: bool = False  # all that it ever sent came from Sensor Logger, which cannot answer
    uid: str = field(default_factory=new_id)  # sets its events apart from an erased namesake's
    state: State = "enrolling"
    seq: int = 0
    slate: int = 0  # counts the times that its windows were wiped
    doubts: dict[str, tuple[float, float]] = field(default_factory=dict)  # signal -> (doubt, when)
    challenge: OpenChallenge | None = None
    lesson: Lesson | None = None
    paused_until: float | None = None
    before_pause: State = "enrolling"
    verified_at: float | None = None
    may_pause_until: float = 0.0
    last_evidence: float | None = None
    last_seen: float | None = None
    online: bool = True
    unscorable: str | None = None
    unscored: int = 0  # keys or motion hops since the last that could be scored
    position: int = 0  # in a cluster, the stream's time stamp on its last message
    machine_keys: tuple[float, float] = (0.0, 0.0)  # how many lately, and when


class UserRecord(Struct, kw_only=True):
    name: str
    subject: str | None = None  # at an identity provider
    founder: str | None = None  # the one device on which enrolment is open
    methods: dict[str, bytes] = field(default_factory=dict)  # credentials for answers
    failures: int = 0
