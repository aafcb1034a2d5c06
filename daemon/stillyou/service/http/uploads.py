"""Request bodies in memory: a bound for each caller, and one for all."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from aiohttp import web

from stillyou.messages.wire import BadMessage, too_large

BYTES_A_CALLER = 16 << 20
BYTES_IN_ALL = 128 << 20  # beyond it, those with more than their share are refused
BODY_WITHIN = 30.0

TOO_MANY = BadMessage("flood", "too many uploads at once; let some finish")
OVERLOADED = BadMessage("overloaded", "the daemon is receiving too many uploads")


class Uploads:
    """Bytes count as they arrive, so that announcing a large body takes no room from anyone."""

    def __init__(self) -> None:
        self._held: Counter[Hashable] = Counter()
        self._total = 0

    @asynccontextmanager
    async def body(self, caller: Hashable, request: web.Request, limit: int) -> AsyncIterator[bytes]:
        """It counts as the caller's while the block lasts."""
        if (request.content_length or 0) > limit:
            raise too_large(limit)
        chunks, size = bytearray(), 0
        try:
            try:
                async with asyncio.timeout(BODY_WITHIN):
                    async for chunk in request.content.iter_any():
                        if size + len(chunk) > limit:
                            raise too_large(limit)
                        self._take(caller, len(chunk))
                        chunks += chunk
                        size += len(chunk)
                whole = bytes(chunks)
            except (TimeoutError, ConnectionError, web.RequestPayloadError):
                raise BadMessage("malformed", "the body did not arrive whole") from None
            del chunks
            yield whole
        finally:
            self._total -= size
            self._held[caller] -= size
            if not self._held[caller]:
                del self._held[caller]

    def _take(self, caller: Hashable, size: int) -> None:
        held = self._held[caller] + size
        if held > BYTES_A_CALLER:
            raise TOO_MANY
        if self._total + size > BYTES_IN_ALL and held * len(self._held) > BYTES_IN_ALL:
            raise OVERLOADED
        self._held[caller], self._total = held, self._total + size
