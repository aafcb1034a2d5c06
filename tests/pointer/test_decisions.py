"""The pointer through the engine. The hands are simulated: these test plumbing, and say nothing of accuracy."""

import pytest

from rigs.desk import INTRUDER, OWNER, Desk
from stillyou.messages.wording import describe


@pytest.fixture
def desk():
    desk = Desk()
    assert desk.point(OWNER, 600) == ["enrolled"]
    return desk


def test_the_pointer_alone_enrols_and_guards(desk):
    assert desk.point(OWNER, 300) == []
    assert desk.point(INTRUDER, 180, until="reauth") == ["reauth"]
    assert desk.events[-1].reason == "pointer_mismatch"
    assert "longer clicks" in describe(desk.events[-1].differences)
