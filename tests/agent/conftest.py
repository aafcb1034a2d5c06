import pytest

from rigs.daemon import Daemon
from rigs.desktop import Desktop


@pytest.fixture
def desktop():
    with Desktop() as desktop:
        yield desktop


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), policy={"answer_within": "1h"}) as daemon:
        yield daemon
