"""What the lab knows of each signal in the registry. A new signal adds a module here, and its columns as a `Layout`."""

from stillyou.lab.signals.keys import KeysStudy
from stillyou.lab.signals.motion import MotionStudy
from stillyou.lab.signals.pointer import PointerStudy
from stillyou.lab.signals.study import Study

__all__ = ["STUDIES", "Study"]

STUDIES: dict[str, Study] = {"keys": KeysStudy(), "motion": MotionStudy(), "pointer": PointerStudy()}
