from stillyou.decision.engine import Engine
from stillyou.demo.typist import Typist
from stillyou.messages.wire import as_bytes
from stillyou.service import clock
from stillyou.service.config import Config
from stillyou.service.fleet import Fleet
from stillyou.service.metrics import Metrics
from stillyou.service.operator import Operator
from stillyou.service.pipeline import IDLE, Pipeline


async def test_idle_devices_leave_memory_and_come_back_as_they_were(tmp_path, monkeypatch):
    operator, engine = Operator(Config(state_dir=tmp_path)), Engine()
    operator.add(["idle", "locked"])
    pipeline = Pipeline(Fleet(operator.database, engine, announce=False), Metrics(operator.database), 1e6)
    for name in ("idle", "locked"):
        await pipeline.handle(name, "keys", as_bytes(Typist(0).message(1000)))
    await pipeline.handle("locked", "keys", as_bytes(Typist(1).message(500)))

    for wait, left in ((0, {"idle", "locked"}), (2 * IDLE, {"locked"}), (2 * 86_400, set())):
        monkeypatch.setattr(clock, "_EPOCH", clock._EPOCH + wait)
        pipeline.tick()
        assert set(engine.devices) == set(engine.users) == left

    await pipeline.handle("idle", "keys", as_bytes(Typist(1).message(500)))
    await pipeline.handle("locked", "keys", as_bytes(Typist(0, 1).message(500)))
    assert [engine.state(name).state for name in ("idle", "locked")] == ["locked", "locked"]
    pipeline.close()
