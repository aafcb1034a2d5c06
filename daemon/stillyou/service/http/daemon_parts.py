"""What the HTTP side needs of the daemon that it runs in."""

from typing import Protocol

from stillyou.service.config import Config
from stillyou.service.deliveries import Deliveries
from stillyou.service.metrics import Metrics
from stillyou.service.pipeline import Pipeline


class DaemonParts(Protocol):
    config: Config
    pipeline: Pipeline
    metrics: Metrics
    deliveries: Deliveries

    @property
    def ready(self) -> bool: ...

    async def submit(self, device: str, kind: str, payload: bytes) -> None: ...

    async def timeline(self, device: str) -> list[tuple[float, float]]: ...
