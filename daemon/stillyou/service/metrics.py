"""Prometheus metrics. None names a user or a device."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stillyou.decision.core import KINDS
from stillyou.messages.events import DEVICE_EVENTS
from stillyou.messages.wire import BadMessage
from stillyou.service.errors import StoreError
from stillyou.service.store import history, lookup
from stillyou.service.store.database import Database

# By reason; all others are "refused".
OUTCOMES = {"flood": "throttled", "overloaded": "shed", "internal": "failed", "store": "failed"}


class Metrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database
        outcomes = ("accepted", "refused", *OUTCOMES.values())
        self._messages = Tally({(kind, outcome): 0 for kind in (*KINDS, "other") for outcome in outcomes})
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.events = Counter("stillyou_events", "Events published", ["type"], registry=registry)
        for event in DEVICE_EVENTS:
            self.events.labels(event)
        self.failures = Counter("stillyou_failures", "Errors within the daemon", registry=registry)
        self.missed = Counter("stillyou_missed_messages", "Gaps in the numbers of messages", registry=registry)
        buckets = (0.001, 0.005, 0.02, 0.05, 0.2, 1)
        self.batch_seconds = Histogram(
            "stillyou_batch_seconds", "Time to score a batch", buckets=buckets, registry=registry
        )

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, registry=self.registry).set_function(read)

    def count_message(self, kind: str, refusal: BadMessage | None) -> None:
        outcome = OUTCOMES.get(refusal.reason, "refused") if refusal else "accepted"
        self._messages[kind if kind in KINDS else "other", outcome] += 1

    def collect(self) -> Iterator[Metric]:
        messages = CounterMetricFamily("stillyou_messages", "Messages from devices", labels=["kind", "outcome"])
        for labels, count in self._messages.items():
            messages.add_metric(labels, count)
        yield messages
        with suppress(StoreError):
            by_state = GaugeMetricFamily("stillyou_devices", "Registered devices", labels=["state"])
            for state, count in lookup.search_devices(self._database)[1].items():
                by_state.add_metric([state], count)
            waiting = history.undelivered(self._database)
            yield from (
                by_state,
                GaugeMetricFamily("stillyou_undelivered", "Deliveries of events still to be made", waiting),
            )
