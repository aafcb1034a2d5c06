"""The daemon's HTTP side. The config imports this package, so the server is imported only when it runs."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stillyou.service.daemon import Daemon


def serving(daemon: "Daemon") -> AbstractAsyncContextManager[None]:
    from stillyou.service.http.server import listening

    return listening(daemon)
