import copy

import pytest

from rigs.desk import OWNER, Desk


@pytest.fixture(scope="session")
def enrolled():
    desk = Desk()
    assert desk.point(OWNER, 700) == ["enrolled"]
    return desk


@pytest.fixture
def desk(enrolled):
    """An owner whom only their pointer guards."""
    models = enrolled.engine._core.models
    return copy.deepcopy(enrolled, {id(models): models})
