"""From key presses to embeddings. Keys exist only inside this package, and only in memory."""

from stillyou.agent.capture.capture import Capture

__all__ = ["Capture"]
