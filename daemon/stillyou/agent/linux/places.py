"""Where things are on Linux. Each guarded user has folders and sockets of their own, named by their uid."""

from pathlib import Path

ROOT = Path("/")
ACCOUNT = "stillyou-guard"


def config(uid: int) -> Path:
    """It holds agent.yaml, the device's password, and config.yaml if the daemon is this machine's."""
    return ROOT / f"etc/stillyou/guard/{uid}"


def state(uid: int) -> Path:
    return ROOT / f"var/lib/stillyou-guard/{uid}"


def model_cache(uid: int) -> Path:
    return ROOT / f"var/cache/stillyou-guard/{uid}"


def control_socket(uid: int) -> Path:
    return ROOT / f"run/stillyou-guard/{uid}/socket"


def helper_socket(uid: int) -> Path:
    return ROOT / f"run/stillyou-session/{uid}"


def reader_socket() -> Path:
    return ROOT / "run/stillyou-keyboard/socket"


def approved_models() -> Path:
    """Those that root has put there."""
    return ROOT / "etc/stillyou/models"


def shipped_models() -> Path:
    """Those of this version and of earlier ones."""
    return ROOT / "var/lib/stillyou-keyboard"
