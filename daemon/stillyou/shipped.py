"""The files that come with the code. A wheel has them inside the package, and a checkout at its top."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_TOP = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1]

MODELS, UNITS = _TOP / "models", _TOP / "systemd"
