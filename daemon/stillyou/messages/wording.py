"""What differed at an alarm, in plain words."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import UnsetType


class Trait(NamedTuple):
    """A change is worth a word from `least` plus `share` of the usual value, since owners vary that much too."""

    less: str
    more: str
    least: float
    share: float


TRAITS = {
    "hold_ms": Trait("shorter holds", "longer holds", 5, 0.08),
    "interval_ms": Trait("faster typing", "slower typing", 10, 0.2),
    "overlap_share": Trait("less overlap", "more overlap", 0.1, 0.15),
    "correction_share": Trait("fewer corrections", "more corrections", 0.15, 0),
    "steps_per_minute": Trait("slower steps", "quicker steps", 0, 0.08),
    "bounce": Trait("less bounce", "more bounce", 0.1, 0.25),
    "rotation": Trait("less turning", "more turning", 0.05, 0.25),
    "pointer_speed": Trait("a slower pointer", "a faster pointer", 50, 0.4),
    "click_ms": Trait("shorter clicks", "longer clicks", 10, 0.15),
}
NOTHING_PLAIN = "no one trait stands out; the finer pattern differs"


def describe(differences: Mapping[str, tuple[float, float]] | UnsetType | None) -> str:
    """`Event.differences` as "longer holds, less overlap", the clearest first. Empty if the event has none."""
    if not differences:
        return ""
    changes = []
    for name, (usual, seen) in differences.items():
        if (trait := TRAITS.get(name)) and abs(seen - usual) > (notable := trait.least + trait.share * abs(usual)) > 0:
            changes.append((abs(seen - usual) / notable, trait.more if seen > usual else trait.less))
    return ", ".join(words for _, words in sorted(changes, reverse=True)) or NOTHING_PLAIN
