"""Typing on the wire: raw strokes on `in/keys`, and hops that the device embedded itself on `in/rhythm`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from stillyou.messages.wire import BadMessage

Input = Literal["keyboard", "touch"]
Name = Annotated[str, Meta(pattern=r"^[a-z0-9_]{1,64}\Z")]

_LATEST_MS = 1e15  # Unix time in microseconds is already beyond it


class Keys(Struct, omit_defaults=True, gc=False):
    """One row for each press. Times are milliseconds on any clock of the device's own."""

    code: list[int | str]  # `KeyboardEvent.code`, or a legacy `keyCode`
    down: list[float]
    up: list[float | None]
    input: Input = "keyboard"

    def __post_init__(self) -> None:
        if not len(self.code) == len(self.down) == len(self.up):
            lengths = f"{len(self.code)}, {len(self.down)} and {len(self.up)}"
            raise BadMessage("unequal_columns", f"code, down and up have {lengths} values")
        if not self.down:
            return
        if not -_LATEST_MS < self.down[0] < _LATEST_MS:
            raise BadMessage("wrong_unit", "key times must be milliseconds; these look like micro- or nanoseconds")
        if self.up[0] is None or not 1 <= self.up[0] - self.down[0] < 10_000:
            self._check_unit()

    def _check_unit(self) -> None:
        # By release, so that the repeats of a key that is held for long count once.
        holds = {up: up - down for down, up in zip(self.down, self.up, strict=True) if up is not None and up > down}
        if holds and 0.01 < sorted(holds.values())[len(holds) // 2] < 1:
            raise BadMessage("wrong_unit", "key times must be milliseconds; these look like seconds")
        if len(holds) >= 3 and min(holds.values()) >= 10_000:
            raise BadMessage("wrong_unit", "key times must be milliseconds; these look like micro- or nanoseconds")


class RhythmHop(Struct, omit_defaults=True, gc=False):
    """A hop without its keys. Embeddings are little-endian float16, by model id; a hop that weighs 0 needs none."""

    embeddings: Annotated[dict[Name, Annotated[bytes, Meta(max_length=2048)]], Meta(max_length=4)]
    keys: Annotated[int, Meta(ge=1, le=1000)]
    weight: Annotated[float, Meta(ge=0, le=1)] = 1.0
    flags: Annotated[tuple[Name, ...], Meta(max_length=8)] = ()
    summary: Annotated[dict[Name, Annotated[float, Meta(ge=-1e6, le=1e6)]], Meta(max_length=16)] = {}


class Rhythm(Struct, omit_defaults=True, gc=False):
    hops: Annotated[list[RhythmHop], Meta(max_length=512)]
    input: Input = "keyboard"
