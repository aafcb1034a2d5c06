import sqlite3
from contextlib import closing

from stillyou.decision.core import Core
from stillyou.decision.device import STAYS
from stillyou.demo.typist import Typist
from stillyou.messages.wire import as_bytes
from stillyou.service import clock
from stillyou.service.config import Config
from stillyou.service.metrics import Metrics
from stillyou.service.operator import Operator
from stillyou.service.pipeline import Pipeline
from stillyou.service.store.database import FILE
from stillyou.service.store.unit_of_work import UnitOfWork


def pipeline_for(folder, *devices):
    operator = Operator(Config(state_dir=folder))
    operator.add(devices)
    operator.database.be_impatient()
    return Pipeline(UnitOfWork(operator.database, Core(), announce=False), Metrics(operator.database), 1e6)


async def test_a_challenge_that_could_not_be_told_does_not_run_out(tmp_path, monkeypatch):
    pipeline, typist = pipeline_for(tmp_path, "laptop"), Typist(1)
    await pipeline.handle("laptop", "keys", as_bytes(Typist(0).message(1000)))
    with closing(sqlite3.connect(tmp_path / FILE)) as other:
        other.execute("BEGIN IMMEDIATE")
        while pipeline.engine.devices["laptop"].state().state == "trusted":
            await pipeline.handle("laptop", "keys", as_bytes(typist.message(25)))
        for _ in range(6):
            monkeypatch.setattr(clock, "_EPOCH", clock._EPOCH + 30)
            pipeline.tick()
            await pipeline.handle("laptop", "status", b'{"online": true}')
    assert pipeline.engine.devices["laptop"].state().state == "challenged"


async def test_idle_devices_leave_memory_and_come_back_as_they_were(tmp_path, monkeypatch):
    pipeline = pipeline_for(tmp_path, "idle", "locked")
    engine = pipeline.engine
    for name in ("idle", "locked"):
        await pipeline.handle(name, "keys", as_bytes(Typist(0).message(1000)))
    await pipeline.handle("locked", "keys", as_bytes(Typist(1).message(500)))

    for wait, left in ((0, {"idle", "locked"}), (2 * STAYS, {"locked"}), (2 * 86_400, set())):
        monkeypatch.setattr(clock, "_EPOCH", clock._EPOCH + wait)
        pipeline.tick()
        assert set(engine.devices) == set(engine.users) == left

    await pipeline.handle("idle", "keys", as_bytes(Typist(1).message(500)))
    await pipeline.handle("locked", "keys", as_bytes(Typist(0, 1).message(500)))
    assert [engine.devices[name].state().state for name in ("idle", "locked")] == ["locked", "locked"]
    pipeline.close()
