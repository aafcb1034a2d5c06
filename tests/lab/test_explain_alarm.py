"""An alarm, explained from the store."""

import pytest

from rigs.desk import INTRUDER, OWNER, Desk
from rigs.tables import lines, run
from stillyou.service import clock, config
from stillyou.service.errors import NotFound
from stillyou.service.operator import Operator


@pytest.fixture
def operator(tmp_path):
    operator = Operator(config.Config(state_dir=tmp_path))
    operator.add(["laptop", "phone"], user="owner", monitor=True)
    operator.add(["spare"])
    return operator


@pytest.fixture
def pilot(operator):
    """The laptop has raised three alarms. Returns their numbers."""
    work = operator.unit_of_work()
    laptop, desk = work.device("laptop"), Desk()
    desk.engine._core = work.core
    desk.now = clock.now()
    desk.enrol().type(OWNER, 500)
    for _ in range(3):
        desk.alarm(style=INTRUDER)
        desk.wait(120)
        desk.verify()
    work.core.journal.events += desk.events
    work.commit([laptop])
    return [event.seq for event in desk.events if event.type == "reauth"]


def test_an_alarm_is_explained_from_the_store(operator, pilot):
    where = "--state-dir", operator.config.state_dir
    [latest] = lines("explain", "alarm", "laptop", *where)
    assert (latest["event"]["seq"], "shorter holds" in latest["words"]) == (pilot[-1], True)
    assert "hold_ms" in run("explain", "alarm", "laptop", "--seq", pilot[0], *where)
    with pytest.raises(NotFound, match="no alarm is stored for phone"):
        run("explain", "alarm", "phone", *where)
