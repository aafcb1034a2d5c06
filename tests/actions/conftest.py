import subprocess
from contextlib import nullcontext

import pytest

from rigs import program
from rigs.cluster import postgresql
from rigs.integrations import Post
from rigs.receiver import Receiver
from stillyou.service.telling import courier, deliveries


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def post(request, tmp_path, monkeypatch):
    for name, seconds in {"POLL": 0.05, "MIRROR_ALL_EVERY": 0.2}.items():
        monkeypatch.setattr(deliveries, name, seconds)
    for name, seconds in {"FIRST_RETRY": 0.05, "LAST_RETRY": 0.2, "REST": 0.05}.items():
        monkeypatch.setattr(courier, name, seconds)
    with postgresql() if getattr(request, "param", None) == "postgresql" else nullcontext() as database:
        yield (post := Post(tmp_path, database))
        post.operator.database.close()


@pytest.fixture(scope="session")
def key_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("caep") / "key.pem"
    subprocess.run([program("openssl"), "genrsa", "-out", file, "2048"], check=True, capture_output=True)
    return str(file)
