"""What the HTTP side needs of the daemon that it runs in."""

from typing import TYPE_CHECKING, Protocol

from stillyou.messages.events import Event
from stillyou.service.config import Config
from stillyou.service.metrics import Metrics
from stillyou.service.saving.store_sync import StoreSync
from stillyou.service.scoring.vouching import Vouching
from stillyou.service.telling.deliveries import Deliveries

if TYPE_CHECKING:
    from stillyou.service.people.provider import Provider


class DaemonParts(Protocol):
    config: Config
    store: StoreSync
    metrics: Metrics
    deliveries: Deliveries
    provider: "Provider | None"

    @property
    def ready(self) -> bool: ...

    async def submit(self, device: str, kind: str, payload: bytes) -> None: ...

    async def vouch(self, device: str, word: Vouching) -> list[Event]: ...

    async def timeline(self, device: str) -> list[tuple[float, float]]: ...
