"""The daemon: its parts wired together, started, reloaded and stopped."""

import asyncio
import fcntl
import gc
import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from msgspec import structs

from stillyou.decision.core import Core
from stillyou.service import logs, systemd
from stillyou.service.config import Config
from stillyou.service.deliveries import Deliveries
from stillyou.service.errors import Problem, StoreError
from stillyou.service.http.server import listening
from stillyou.service.metrics import Metrics
from stillyou.service.mqtt.topics import DeviceTopics
from stillyou.service.pipeline import TICK, Pipeline
from stillyou.service.publisher import Publisher
from stillyou.service.store import lookup, registry, saved_models
from stillyou.service.store.database import FILE, check, private_folder
from stillyou.service.store.leases import Leases
from stillyou.service.store.partitions import Assignment
from stillyou.service.store.unit_of_work import UnitOfWork, open_store
from stillyou.verifiers.signals import SIGNALS

if TYPE_CHECKING:
    from stillyou.service.cluster.worker import Worker

log = logging.getLogger(__name__)

RELOADABLE = ("policy", "integrations", "keep_events", "log_level")


@contextmanager
def sole_use(state_dir: Path) -> Iterator[None]:
    with (private_folder(state_dir) / "stillyou.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Problem(f"a daemon is already running on {state_dir}") from None
        yield


class Daemon:
    """Made on the event loop. `reread` gives the config anew, for SIGHUP."""

    def __init__(self, config: Config, reread: Callable[[], Config]) -> None:
        self.config, self._reread = config, reread
        if not config.database and (file := config.state_dir / FILE).exists():
            check(file)
        self.database, models = open_store(config)
        saved_models.stock(self.database, [models.current(name).model for name in SIGNALS])
        self.database.be_impatient()
        self.assignment = Leases(self.database) if config.cluster else Assignment()
        self.work = UnitOfWork(self.database, Core(config.policy, models), announce=False, assignment=self.assignment)
        self._worker: Worker | None = None
        self.work.load_deadlines()
        self.metrics = Metrics(self.database)
        self.pipeline = pipeline = Pipeline(self.work, self.metrics, config.keep_events)
        self.deliveries = Deliveries(
            self.database, self.metrics, config.integrations, self.assignment.leads, lambda: self.config.policy.monitor
        )
        pipeline.listeners.append(self.deliveries.hear)
        self.metrics.gauge("stillyou_broker_connected", "1 while subscribed", lambda: self.ready)
        self.metrics.gauge("stillyou_store_failing", "1 while writes fail", lambda: bool(pipeline.store_trouble))
        self.metrics.gauge("stillyou_backlog", "Messages waiting to be scored", lambda: pipeline.inbox.backlog)
        self.metrics.gauge("stillyou_unsaved", "Devices to be saved", lambda: len(self.work.engine.journal.touched))
        self.metrics.gauge("stillyou_devices_in_memory", "Devices in use", lambda: len(self.work.engine.devices))

    @property
    def ready(self) -> bool:
        """Whether it is subscribed to devices' input."""
        return self.pipeline.connected and (not self._worker or self._worker.ready)

    async def run(self) -> None:
        """Serve until SIGTERM or SIGINT."""
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number, handler in {signal.SIGTERM: stop.set, signal.SIGINT: stop.set, signal.SIGHUP: self.reload}.items():
            loop.add_signal_handler(number, handler)
        async with AsyncExitStack() as stack:
            stack.callback(self.database.close)
            stack.push_async_callback(self.deliveries.close)
            topics, publisher = await self._connect(stack)
            await stack.enter_async_context(listening(self))
            parts = [topics.run(), publisher.run(), self.deliveries.run(), self._keep_house(), self._keep_time(topics)]
            if self._worker:
                stack.push_async_callback(self._worker.leave)
                parts.append(self._worker.run())
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            for part in parts:
                stack.callback(tasks.create_task(part).cancel)
            gc.freeze()  # each search for cyclic garbage stops all scoring, and there is little to find
            gc.set_threshold(50_000)
            log.info("serving from %s", self.config.state_dir)
            systemd.notify("READY=1")
            await stop.wait()
            systemd.notify("STOPPING=1")
            self.pipeline.close()
            with suppress(ConnectionError, StoreError, TimeoutError):
                await asyncio.wait_for(publisher.flush(), 2)
        log.info("stopped")

    async def submit(self, device: str, kind: str, payload: bytes) -> None:
        """Feed a message that came by another way than MQTT, and wait until it is handled. Raises `BadMessage`."""
        await (self._worker or self.pipeline).handle(device, kind, payload)

    async def timeline(self, device: str) -> list[tuple[float, float]]:
        """A device's recent trust, as (time, trust). It is held in memory only."""
        return await self._worker.timeline(device) if self._worker else self.pipeline.timeline(device)

    async def _connect(self, stack: AsyncExitStack) -> tuple[DeviceTopics, Publisher]:
        def on_connected(connected: bool) -> None:
            self.pipeline.set_connected(connected)
            if connected:
                publisher.restate(self.assignment.partitions())

        settings, expel = self.config.broker, None
        try:
            if not settings.url:
                from stillyou.service.mqtt.embedded import EmbeddedBroker

                admitted = partial(registry.admitted, self.database)
                broker = await stack.enter_async_context(EmbeddedBroker(settings.port, settings.prefix, admitted))
                settings, expel = broker.settings, broker.expel
            registered = partial(lookup.uids, self.database)
            topics = DeviceTopics(settings, self.pipeline.submit, on_connected, not self.config.cluster, registered)
            self.metrics.gauge("stillyou_broker_dropped", "Messages that Mosquitto has dropped", lambda: topics.dropped)
            publisher = Publisher(topics, self.work, self.metrics, expel)
            if self.config.cluster and isinstance(self.assignment, Leases):
                from stillyou.service.cluster import stream, worker

                self._worker = worker.Worker(
                    stream.Stream(self.config.cluster, settings), self.assignment, self.pipeline, publisher
                )
        except (OSError, ValueError) as error:
            raise Problem(str(error)) from None
        self.pipeline.listeners.append(publisher.hear)
        self.pipeline.refusal_listeners.append(publisher.hear_refusal)
        return topics, publisher

    async def _keep_time(self, topics: DeviceTopics) -> NoReturn:
        while True:
            await asyncio.sleep(TICK)
            await self.pipeline.run_deadlines(topics.ping)

    async def _keep_house(self) -> NoReturn:
        """The watchdog is fed from the loop that scores, and only once it has been to the store."""
        while True:
            await asyncio.sleep(TICK)
            self.pipeline.tick()
            systemd.notify("WATCHDOG=1")

    def reload(self) -> None:
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            self._apply(self._reread())
        except Problem as problem:
            log.error("the config was not reloaded: %s", problem)
        systemd.notify("READY=1")

    def _apply(self, wanted: Config) -> None:
        self.deliveries.configure(wanted.integrations)  # first, since it may refuse
        self.config = config = structs.replace(self.config, **{name: getattr(wanted, name) for name in RELOADABLE})
        logs.configure(config.log_level)
        self.pipeline.keep_events = config.keep_events
        self.work.engine.set_policy(config.policy)
        self.work.load_deadlines()
        log.info("the config was reloaded")
        for name in Config.__struct_fields__:
            if getattr(wanted, name) != getattr(config, name):
                log.warning("the change to %s needs a restart", name)
