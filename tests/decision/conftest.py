import pytest

from rigs.desk import Desk


@pytest.fixture
def desk():
    return Desk().enrol()
