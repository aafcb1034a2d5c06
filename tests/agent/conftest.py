import fcntl
import re

import pytest

from rigs.daemon import Daemon
from rigs.desktop import Desktop
from stillyou.demo.typist import Typist


@pytest.fixture
def desktop():
    with Desktop() as desktop:
        yield desktop


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), policy={"answer_within": "1h"}) as daemon:
        yield daemon


@pytest.fixture
def enrol(request):
    def enrol(daemon, desktop, settings=None, **options):
        laptop = daemon.device(re.sub(r"\W", "-", request.node.name.lower())[-60:], **{"kind": "guard"} | options)
        laptop.send("keys", Typist(0).message(1500))
        laptop.wait("enrolled")
        desktop.configure(daemon, laptop.name, laptop.password, **settings or {})
        return laptop

    return enrol


@pytest.fixture
def laptop(daemon, desktop, enrol):
    return enrol(daemon, desktop)


@pytest.fixture(autouse=True)
def one_desktop_at_a_time(tmp_path_factory):
    """A guard's helper looks for lockers among all of the user's processes, and would see another test's."""
    with (tmp_path_factory.getbasetemp().parent / "desktop.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
