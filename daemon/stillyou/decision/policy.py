"""What an operator may choose about decisions."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from stillyou.messages.duration import Duration

Sensitivity = Literal["relaxed", "balanced", "strict"]

THRESHOLDS: dict[Sensitivity, float] = {"relaxed": 1.2, "balanced": 1.0, "strict": 0.85}  # of doubt


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    sensitivity: Sensitivity = "balanced"
    monitor: bool = False  # decide as usual, but enforce nothing
    answer_within: Duration = Duration("60s")
    max_failures: Annotated[int, Meta(ge=1, le=20)] = 3
    max_owner_pause: Duration = Duration("4h")
    grip: bool = False  # also ask for a pen grip after a signature

    def __post_init__(self) -> None:
        """A config is checked as it is read; this is for a policy that is made in Python."""
        if self.sensitivity not in THRESHOLDS:
            raise ValueError(f"sensitivity must be one of {', '.join(THRESHOLDS)}")
        for name in ("answer_within", "max_owner_pause"):
            structs.force_setattr(self, name, Duration(getattr(self, name)))
