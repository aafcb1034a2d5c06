"""A pilot in monitor mode, judged from its store."""

import subprocess
import sys
from collections import Counter

import pytest
from sqlalchemy import delete, update

from rigs.desk import DAY, INTRUDER, OWNER, Desk
from rigs.tables import lines, run
from stillyou.decision.engine import Engine
from stillyou.decision.rates import rate
from stillyou.service import clock, config
from stillyou.service.errors import NotFound
from stillyou.service.operator import Operator
from stillyou.service.store import history
from stillyou.service.store.schema import events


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
    engine = Engine()
    engine._core = work.core
    laptop, desk = work.device("laptop"), Desk(engine)
    desk.now = clock.now()
    desk.enrol().type(OWNER, 500)
    for _ in range(3):
        desk.alarm(style=INTRUDER)
        desk.wait(120)
        engine.reauthenticated("laptop", now=desk.now)
    work.core.journal.events += desk.events
    work.commit([laptop])
    return [event.seq for event in desk.events if event.type == "reauth"]


def report(operator, *options):
    return lines("report", "--state-dir", operator.config.state_dir, *options)[0]


def count(operator, device, days_ago, **counted):
    with operator.database.transaction() as connection:
        history.count(operator.database, connection, {device: Counter(counted)}, clock.now() - days_ago * DAY)


def test_an_alarm_is_false_unless_marked_as_an_intruders(operator, pilot):
    with operator.database.transaction() as connection:
        for seq, mark in zip(pilot, ["intruder", "owner"], strict=False):
            connection.execute(update(events).where(events.c.seq == seq).values(mark=mark))
    found = report(operator)
    [person] = found["people"]
    assert (person["alarms"], person["marked_intruder"], person["marked_owner"]) == (3, 1, 1)
    assert 500 < person["keys"] < 1200
    assert found["false_alarms_per_10k_keys"]["value"] == pytest.approx(2e4 / person["keys"], rel=1e-3)
    assert (found["false_alarms_per_person_week"]["value"], found["marked_owner_per_person_week"]["value"]) == (14, 7)
    assert found["unjudged_users"] == ["spare"]
    assert "3, of which 1 marked intruder and 1 marked owner" in run("report", "--state-dir", operator.config.state_dir)


def test_alarms_outlast_their_events(operator, pilot):
    with operator.database.transaction() as connection:
        connection.execute(delete(events))
    assert report(operator)["people"][0]["false_typing_alarms"] == 3


def test_a_person_is_counted_once_and_a_phone_is_not_blamed_on_keys(operator):
    count(operator, "laptop", 40, keys=10_000, alarms=9)
    count(operator, "laptop", 13, keys=20_000, alarms=1)
    count(operator, "phone", 0, motion=500, alarms=3)
    found = report(operator)
    assert (found["false_alarms_per_10k_keys"]["value"], found["false_alarms_per_person_week"]["value"]) == (0.5, 2)
    assert report(operator, "--last", "60d")["people"][0]["alarms"] == 13
    assert report(operator, "--last", "2d")["false_alarms_per_10k_keys"] is None


def test_an_empty_store_is_said_to_be_so_without_any_extra(operator):
    script = "import sys; sys.modules.update(pandas=None, scipy=None); from stillyou.cli import main; main()"
    command = [sys.executable, "-c", script, "report", "--state-dir", operator.config.state_dir]
    assert "Nothing was scored" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_intervals_allow_for_small_counts_and_for_unlucky_people():
    assert rate([0, 0], [0.5, 0.5]).high == pytest.approx(3.69, abs=0.03)  # the exact Poisson limits
    even, clustered = rate([2] * 10, [1] * 10), rate([20] + [0] * 9, [1] * 10)
    assert (even.low, even.value, even.high) == pytest.approx((1.222, 2, 3.089), abs=0.005)
    assert (clustered.low, clustered.value, clustered.high) == (0, 2, 6)


def test_an_alarm_is_explained_from_the_store(operator, pilot):
    where = "--state-dir", operator.config.state_dir
    [latest] = lines("explain", "alarm", "laptop", *where)
    assert (latest["event"]["seq"], "shorter holds" in latest["words"]) == (pilot[-1], True)
    assert "hold_ms" in run("explain", "alarm", "laptop", "--seq", pilot[0], *where)
    with pytest.raises(NotFound, match="no alarm is stored for phone"):
        run("explain", "alarm", "phone", *where)
