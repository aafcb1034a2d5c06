"""One caller cannot use up the daemon's memory or its files."""

import resource
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest

from rigs import until
from rigs.daemon import STILLYOU, Daemon
from rigs.web import Caller
from stillyou.demo.typist import Typist
from stillyou.service.store import tokens


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Under the usual limit of 1,024 files, which it cannot raise."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rigs.daemon.STILLYOU", ["sh", "-c", 'ulimit -n 1024; exec "$@"', "sh", *STILLYOU])
        with Daemon(tmp_path_factory.mktemp("daemon")) as daemon:
            yield daemon


def browser(daemon, name):
    daemon.operator.add([name], kind="browser")
    return tokens.issue(daemon.operator.database, "device", name, 600).token


def connect(stack, port):
    return stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))


def unfinished_upload(stack, daemon, name, token):
    connection, size = connect(stack, daemon.config["http"]["port"]), 4_000_000
    head = f"POST /v1/devices/{name}/in/answer HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    with suppress(ConnectionError):
        connection.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode() + bytes(size - 1))
    return connection


@pytest.mark.parametrize(("callers", "most", "refusal"), [(1, 80e6, b"429"), (50, 350e6, b"503")])
def test_unfinished_uploads_take_bounded_memory_and_keep_nobody_out(daemon, callers, most, refusal):
    crowd = [(name := f"tab-{callers}-{n}", browser(daemon, name)) for n in range(callers)]
    owner, process = Caller(daemon.url, browser(daemon, f"owner-{callers}")), psutil.Process(daemon.process.pid)
    before = process.memory_info().rss
    with ExitStack() as stack:
        uploads = [unfinished_upload(stack, daemon, *crowd[n % callers]) for n in range(300)]
        assert refusal in uploads[-1].recv(100)
        assert process.memory_info().rss - before < most
        owner.ok(f"POST /v1/devices/owner-{callers}/in/keys", Typist(0).message(50))
    name, token = crowd[0]
    until(lambda: Caller(daemon.url, token)(f"POST /v1/devices/{name}/in/answer", bytes(4_000_000)).status == 400)


def test_idle_sockets_keep_out_no_device_and_no_probe(daemon):
    laptop, token = daemon.device("laptop"), browser(daemon, "tab")
    with ExitStack() as stack:
        with ExitStack() as low_numbers:  # kept for paho, which calls select()
            for _ in range(20):
                low_numbers.enter_context(socket.socket())
            for port in [daemon.config["http"]["port"], daemon.mqtt_port] * 1100:
                connect(stack, port)
        assert daemon.get("/healthz")[0] == 200
        Caller(daemon.url, token).ok("GET /v1/devices/tab/updates")
        for device in (laptop, daemon.device("newcomer")):
            device.send("keys", Typist(0).message(1000))
            device.wait("enrolled")
    log = daemon.log.read_text()
    assert "HTTP: all" in log and "the embedded broker: all" in log and "cannot accept" not in log
