"""Motion: CNN-SACA. Sensors are cut into windows, each window is painted as an image, and the image is embedded."""

from stillyou.verifiers.model import SHIPPED, Model
from stillyou.verifiers.motion.signal import MotionSignal
from stillyou.verifiers.motion.verifier import MotionVerifier

__all__ = ["MotionSignal", "MotionVerifier", "load"]


def load(model: Model | None = None) -> MotionVerifier:
    return MotionVerifier(MotionSignal(model or Model.load(SHIPPED / "motion")))
