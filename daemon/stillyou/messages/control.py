"""What a device says about itself: answers, its presence, and its owner's wishes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Method = Literal["passkey", "pin", "signature", "grip", "system"]


class Answer(Struct, frozen=True):
    """`in/answer`. A `system` answer without a challenge reports an ordinary login."""

    method: Method
    challenge: Annotated[str, Meta(max_length=64)] | None = None
    sample: dict[str, Any] | None = None
    learn: bool = False  # the owner also says that the input which raised the alarm was theirs


class Claim(Struct, frozen=True):
    """`in/claim`: a just-verified owner's reply to "Was that you?", about the latest alarm or one named by `seq`."""

    mine: bool
    alarm: int | None = None


class Teach(Struct, frozen=True):
    """`in/teach`: a just-verified owner asks that what they do next be learned."""


class Status(Struct, frozen=True):
    """`in/status`."""

    online: bool
    reason: Annotated[str, Meta(max_length=64)] = ""
    locked: bool | None = None  # whether its screen is; None says nothing new


class Pause(Struct, frozen=True):
    """`in/pause`, from an owner who was verified just now. Zero seconds ends a pause."""

    seconds: Annotated[float, Meta(ge=0)]
