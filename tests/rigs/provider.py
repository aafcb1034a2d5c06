"""A real OpenID Connect provider on loopback: npm's oidc-provider, which `npm install` in rigs/oidc brings.

with Provider(tmp_path, {"u1": {"email": ..., "email_verified": True, "groups": [...], "amr": [...]}}) as provider:
    Daemon(tmp_path, http={"port": provider.daemon_port}, oidc=provider.config | {"operators": ["it"]})
    provider.log_in(url, "u1")   # the query that it sends back. In a browser, fill in "Name" and press "Log in"
"""

import json
import socket
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
import requests

from rigs import free_port, program, until

FOLDER = Path(__file__).with_name("oidc")


class Provider:
    def __init__(self, folder, accounts):
        if not (FOLDER / "node_modules").exists():
            pytest.skip("needs 'npm install' in tests/rigs/oidc")
        self.port, self.daemon_port, self.accounts = free_port(), free_port(), accounts
        self.url, secret = f"http://127.0.0.1:{self.port}", Path(folder) / "client-secret"
        secret.write_text("only-for-tests\n")
        self.config = {"issuer": self.url, "client_id": "stillyou", "client_secret_file": str(secret)}
        back = [f"http://{host}:{self.daemon_port}/sso" for host in ("localhost", "127.0.0.1")]
        self._client = {"client_id": "stillyou", "client_secret": secret.read_text().strip(), "redirect_uris": back}

    def __enter__(self):
        settings = json.dumps({"port": self.port, "clients": [self._client], "accounts": self.accounts})
        self.process = subprocess.Popen([program("node"), FOLDER / "server.js", settings], stdout=subprocess.DEVNULL)
        until(lambda: self.process.poll() is not None or self._listens(), 60)
        assert self.process.poll() is None
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def log_in(self, url, name, browser=None):
        """A `browser` is a requests session, which keeps its login. With no `name`, there must be no form."""
        browser = browser or requests.Session()
        while url.startswith(self.url):
            reply = browser.get(url, allow_redirects=False)
            if "/interaction/" in url:
                assert name, "the provider asks for a login"
                reply = browser.post(url, {"name": name}, allow_redirects=False)
            assert reply.is_redirect, reply.text
            url = urljoin(url, reply.headers["Location"])
        return dict(parse_qsl(urlsplit(url).query))
