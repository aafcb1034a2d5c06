"""What a device says about itself: answers, its presence, and its owner's wish for a pause."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Method = Literal["pin", "signature", "grip", "system"]


class Answer(Struct, frozen=True):
    """`in/answer`. A `system` answer without a challenge reports an ordinary login."""

    method: Method
    challenge: Annotated[str, Meta(max_length=64)] | None = None
    sample: dict[str, Any] | None = None


class Status(Struct, frozen=True):
    """`in/status`."""

    online: bool
    reason: Annotated[str, Meta(max_length=64)] = ""


class Pause(Struct, frozen=True):
    """`in/pause`, from an owner who was verified just now. Zero seconds ends a pause."""

    seconds: Annotated[float, Meta(ge=0)]
