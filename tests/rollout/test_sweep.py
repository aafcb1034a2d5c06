"""What the daemon's hourly walk does about absent agents and old records."""

import pytest

from stillyou.service import audit, sweep, views
from stillyou.service.store import history, trail

DAY = 86_400


@pytest.fixture
def walk(operator, monkeypatch):
    start = operator.now()

    def walk(day, missing=True):
        monkeypatch.setattr(operator, "now", lambda: start + day * DAY)
        list(sweep.steps(operator, missing=missing))
        return [(it.event.device, it.event.reason) for it in history.latest(operator.database, ["silent"])]

    return walk


def test_an_agent_that_stays_away_is_reported_once_for_each_absence(operator, walk):
    operator.add(["laptop"], kind="agent")
    operator.add(["tab"], kind="browser")
    assert walk(6) == walk(8, missing=False) == []
    assert walk(8) == walk(20) == [("laptop", "never_returned")]
    operator.change_device("laptop", lambda device: setattr(device.record, "last_seen", operator.now() + 1))
    assert (len(walk(26)), len(walk(28))) == (1, 2)


def test_counts_and_the_trail_expire(operator, walk):
    operator.add(["laptop"])
    with operator.database.transaction() as connection:
        history.count(operator.database, connection, {"laptop": {"keys": 500}}, operator.now())
    audit.record(operator.database, trail.Operation("cli:admin", "user show", {"laptop"}), "done")

    def held(day):
        walk(day)
        export = views.export_user(operator.database, "laptop")
        return len(export["counts"]), len(export["audit"])

    assert [held(day) for day in (29, 32, 366)] == [(1, 1), (0, 1), (0, 0)]
