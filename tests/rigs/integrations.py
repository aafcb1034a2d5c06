"""Deliveries on a real store, without the rest of the daemon."""

import asyncio
import base64
from contextlib import asynccontextmanager

import yaml

from stillyou.service import clock, config
from stillyou.service.metrics import Metrics
from stillyou.service.operator import Operator
from stillyou.service.store import queues
from stillyou.service.telling.deliveries import Deliveries

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


def webhook(receiver, folder, **settings):
    (folder / "secret").write_text(SECRET + "\n")
    return {"type": "webhook", "url": receiver.url, "secret_file": str(folder / "secret")} | settings


class Post:
    def __init__(self, folder, database=None):
        self.folder, self.database, self.leading = folder, database, True
        self.operator = Operator(self.load())
        self.deliveries = None

    def load(self, *integrations):
        file = self.folder / "config.yaml"
        file.write_text(yaml.safe_dump({"state_dir": "state", "database": self.database, "integrations": integrations}))
        return config.load(file)

    def add(self, *names, **options):
        self.operator.add(names, **options)

    def emit(self, name, *types, age=0, reason="testing", **extras):
        def change(device):
            for each in types:
                device.emit(each, clock.now() - age, reason, "as the test has it", **extras)

        return self.operator.change_device(name, change)

    @asynccontextmanager
    async def running(self, *integrations):
        """The store's news is not passed on, as with another worker's writes."""
        database, self.metrics = self.operator.database, Metrics(self.operator.database)
        self.deliveries = Deliveries(
            database, self.metrics, self.load(*integrations).integrations, lambda: self.leading
        )
        task = asyncio.create_task(self.deliveries.run())
        try:
            yield self.deliveries
        finally:
            assert task.cancel(), task.exception()
            await self.deliveries.close()

    def count(self, name, outcome):
        labels = {"integration": name, "outcome": outcome}
        return self.metrics.registry.get_sample_value("stillyou_deliveries_total", labels)

    def waiting(self):
        return queues.lengths(self.operator.database)
