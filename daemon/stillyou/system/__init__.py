"""What the library and the daemon need from an operating system, where systems differ."""

import sys

if sys.platform == "win32":
    from stillyou.system import windows as native
else:
    from stillyou.system import posix as native

__all__ = ["native"]
