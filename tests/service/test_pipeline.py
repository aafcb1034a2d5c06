"""The daemon in simulated time."""

import pytest

from rigs.simulation import Simulation
from stillyou.decision.device import STAYS
from stillyou.demo.typist import Typist
from stillyou.service import views


@pytest.fixture
def world(tmp_path):
    with Simulation(tmp_path, answer_within="20s") as world:
        world.operator.add(["laptop", "other"], kind="agent")
        world.start()
        for name in ("laptop", "other"):
            world.send(name, "keys", Typist(0).message(1000))
        yield world


def stored(world, name="laptop"):
    return views.show_device(world.operator.database, name, events=None)


def test_idle_devices_leave_memory_and_come_back_as_they_were(world):
    core = world.daemon.store.core
    world.send("other", "keys", Typist(1).message(500))
    assert set(core.devices) == {"laptop", "other"}
    world.wait(STAYS + 60)
    assert set(core.devices) == set(core.users) == {"other"}
    world.send("laptop", "keys", Typist(1).message(500))
    assert world.state("laptop") == world.state("other") == "locked"
