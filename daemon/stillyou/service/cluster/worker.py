"""One worker's part in a cluster: it follows the partitions that it leases, and passes other requests on."""

import asyncio
import logging
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

import msgspec
import nats.errors
from nats.aio.msg import Msg

from stillyou.decision.core import KINDS
from stillyou.messages.names import NAME
from stillyou.messages.wire import BadMessage
from stillyou.service import clock, logs
from stillyou.service.cluster.stream import Stream
from stillyou.service.errors import StoreError
from stillyou.service.pipeline import UNSERVED, Pipeline
from stillyou.service.publisher import Publisher
from stillyou.service.store.leases import TERM, Leases
from stillyou.service.store.partitions import partition_of

log = logging.getLogger(__name__)

RENEW_EVERY = 1.0
REWIND = 5.0  # seconds of input that the last holder may have received, but not saved


class Worker:
    def __init__(self, stream: Stream, leases: Leases, pipeline: Pipeline, publisher: Publisher) -> None:
        self._stream, self._leases, self._pipeline, self._publisher = stream, leases, pipeline, publisher
        self._work = pipeline.work
        self._resume: dict[int, float] = {}  # for each partition still to be followed, from when
        self._wills: deque[tuple[float, str, bytes]] = deque(maxlen=10_000)  # of others' devices
        self._trouble = logs.Trouble(log, "the worker is back in the cluster")
        self._requests: set[asyncio.Task[None]] = set()

    @property
    def ready(self) -> bool:
        return self._stream.connected and not self._trouble

    async def run(self) -> NoReturn:
        while True:
            try:
                if not self._stream.connected:
                    await self._unfollow(self._stream.followed, since=0.0)
                    await self._stream.connect(self._hear_will)
                await self._share_out()
                self._trouble.end()
            except (StoreError, OSError, nats.errors.Error) as error:
                self._trouble.begin(f"the worker is cut off from the cluster: {error or type(error).__name__}")
            await asyncio.sleep(RENEW_EVERY)

    async def leave(self) -> None:
        """Hand everything over, so that the others need not wait for the leases to run out."""
        with suppress(StoreError):
            self._leases.give_up(list(self._leases.partitions()), leaving=True)
        await self._stream.close()

    async def _share_out(self) -> None:
        if not self._leases.partitions():  # they lapsed, so what has come since was dropped
            await self._unfollow(self._stream.followed, since=0.0)
        held = {*self._stream.followed, *self._resume}
        taken, surplus = self._leases.renew()
        kept = set(self._leases.partitions()) - set(taken)
        if held - kept:
            self._work.release_where(lambda name: partition_of(name) not in kept)
        await self._unfollow(set(self._stream.followed) - kept, since=0.0)
        self._resume = {partition: since for partition, since in self._resume.items() if partition in kept} | taken
        if self._resume:
            self._take_over(set(self._resume))
        for partition in list(self._resume):
            await self._follow(partition, self._resume[partition])
            del self._resume[partition]
        if surplus and not self._pipeline.store_trouble:
            await self._unfollow(surplus, since=clock.now())
            self._pipeline.save({name for name in self._work.engine.devices if partition_of(name) in surplus})
            self._leases.give_up(surplus)
            self._work.release_where(lambda name: partition_of(name) in surplus)
        if taken or surplus:
            log.info("serving %d partitions", len(self._leases.partitions()))

    def _take_over(self, partitions: set[int]) -> None:
        waiting = [device for device in self._work.load_deadlines() if partition_of(device.name) in partitions]
        self._work.engine.extend_challenges(clock.now(), waiting)
        self._publisher.restate(partitions)
        for heard, name, will in list(self._wills):
            if clock.now() - heard < 3 * TERM and partition_of(name) in partitions:
                device = self._work.device(name)
                if device and (device.record.last_seen or 0.0) < heard:
                    self._pipeline.submit(name, "status", will)

    async def _follow(self, partition: int, since: float) -> None:
        backlog_ends = clock.now() * 1e9

        def receive(name: str, kind: str, payload: bytes, position: int) -> None:
            if partition_of(name) == partition and (position > backlog_ends or self._is_unseen(name, position)):
                self._pipeline.submit(name, kind, payload, position=position)

        await self._stream.follow(partition, since - REWIND, receive, self._serve)

    def _is_unseen(self, name: str, position: int) -> bool:
        """Input is taken once; and none from before a verification, which would vouch for it."""
        with suppress(StoreError):
            if self._leases.holds(name) and (device := self._work.device(name)):
                return position > device.record.position and position / 1e9 > (device.record.verified_at or 0.0)
        return False

    async def _unfollow(self, partitions: Collection[int], since: float) -> None:
        """`since` is where to take them up again, should they stay ours."""
        for partition in list(partitions):
            await self._stream.unfollow(partition)
            self._resume[partition] = since
        if partitions:
            self._pipeline.drain()

    def _hear_will(self, name: str, payload: bytes) -> None:
        """NATS gives a last will no partition, so every worker hears each."""
        if self._leases.holds(name):
            self._pipeline.submit(name, "status", payload)
        elif len(payload) < 1024:
            self._wills.append((clock.now(), name, payload))

    # Any worker may get an HTTP request. The one that serves the device answers it.

    async def handle(self, device: str, kind: str, payload: bytes) -> None:
        if not NAME.fullmatch(device) or kind not in KINDS:
            return await self._pipeline.handle(device, kind, payload)  # which refuses it
        reply = await self._stream.ask(partition_of(device), device, kind, payload)
        if reply != b"null":
            raise BadMessage(*(msgspec.json.decode(reply) if reply else UNSERVED.args))
        return None

    async def timeline(self, device: str) -> list[tuple[float, float]]:
        reply = (
            await self._stream.ask(partition_of(device), device, "timeline", b"") if NAME.fullmatch(device) else None
        )
        return msgspec.json.decode(reply or b"[]", type=list[tuple[float, float]])

    def _serve(self, device: str, kind: str, request: Msg) -> None:
        async def respond() -> None:
            reply: object = None
            try:
                if kind == "timeline":
                    reply = self._pipeline.timeline(device)
                else:
                    await self._pipeline.handle(device, kind, request.data)
            except BadMessage as refusal:
                reply = refusal.args
            with suppress(nats.errors.Error):
                await request.respond(msgspec.json.encode(reply))

        self._requests.add(task := asyncio.create_task(respond()))
        task.add_done_callback(self._requests.discard)
