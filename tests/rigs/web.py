"""The daemon's HTTP side as a program and as a browser see it."""

import base64
import json
import secrets
import signal
import ssl
import urllib.error
import urllib.request
from contextlib import contextmanager
from typing import Any, NamedTuple

from rigs.daemon import Daemon
from rigs.mosquitto import certificate
from stillyou.demo.typist import Typist
from stillyou.messages.wire import as_bytes
from stillyou.service.store import tokens

OWNER, INTRUDER = 0, 1


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Caller:
    def __init__(self, url, token=None, *, login=None, tls=None):
        self.url, self.token, self.tls = url, token, tls
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        if login:
            self.headers["Authorization"] = "Basic " + base64.b64encode(":".join(login).encode()).decode()

    def __call__(self, line, body=None, **headers):
        method, path = line.split()
        data = as_bytes(body) if isinstance(body, dict) else body
        request = urllib.request.Request(self.url + path, data, self.headers | headers, method=method)
        try:
            response = urllib.request.urlopen(request, timeout=60, context=self.tls)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            content, is_json = response.read(), "json" in response.headers.get("Content-Type", "")
            return Reply(response.status, json.loads(content) if is_json else content, response.headers)

    def ok(self, line, body=None):
        reply = self(line, body)
        assert reply.status == 200, reply
        return reply.body

    def follow(self, link):
        """One who has opened the link."""
        opening = Caller(self.url, link.partition("#")[2], tls=self.tls)
        return Caller(self.url, opening.ok("POST /v1/session")["token"], tls=self.tls)


class SecureDaemon(Daemon):
    """One at https://localhost, with a certificate of its own."""

    def __init__(self, folder, http, **sections):
        self.cert, key = certificate(folder, "web")
        super().__init__(folder, http=http | {"cert_file": str(self.cert), "key_file": str(key)}, **sections)
        self.url = f"https://localhost:{self.config['http']['port']}"
        self.tls = ssl.create_default_context(cafile=self.cert)

    def get(self, path):
        try:
            return Caller(self.url, tls=self.tls)(f"GET {path}")[:2]
        except OSError:
            return None, ""


def operator(daemon, scope="full", name=None):
    token = tokens.issue_named(daemon.operator.database, scope, name or unique("ops"), None).token
    return Caller(daemon.url, token, tls=getattr(daemon, "tls", None))


@contextmanager
def hung(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def unique(stem):
    return f"{stem}-{secrets.token_hex(4)}"


class Seat(Caller):
    """A browser's device, at which simulated people type through the gateway."""

    def __init__(self, admin, user=None, name=None):
        self.admin, self.name, self._sittings = admin, name or unique("seat"), 0
        self.user, self.path = user or self.name, f"/v1/devices/{self.name}"
        super().__init__(admin.url, admin.ok(f"POST {self.path}/tokens", {"user": self.user})["token"], tls=admin.tls)

    @property
    def state(self):
        return self.ok(f"GET {self.path}/updates")["state"]

    def type(self, style, keys, until=None):
        self._sittings += 1
        typist = Typist(style, self._sittings + 100 * (self.name != self.user))
        for _ in range(keys // 25):
            self.ok(f"POST {self.path}/in/keys", typist.message(25))
            if until and self.state["state"] == until:
                return self
        assert not until, self.state
        return self

    def enrol(self):
        return self.type(OWNER, 1500, until="trusted")

    def alarm(self):
        return self.type(INTRUDER, 400, until="challenged")

    def lock(self):
        return self.type(INTRUDER, 800, until="locked")

    def link(self, page="challenge"):
        return self.admin.ok(f"POST {self.path}/links", {"page": page})["url"]

    def set_up(self, method, samples):
        self.follow(self.link("setup")).ok(f"PUT /v1/setup/{method}", {"samples": samples})
        return self

    def answer(self, method, sample=None, by=None):
        body = {"challenge": self.state["challenge"]["id"], "method": method, "sample": sample}
        return (by or self)(f"POST {self.path}/in/answer", body)
