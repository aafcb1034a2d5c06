"""An HTTP server on loopback that keeps what is posted to it. Set `answer` to choose the reply, or `stall()` it."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from rigs import until


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)["data"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, self.rfile.read(int(headers["content-length"])))
        self.server.tried.append(request)
        self.server.flowing.wait()
        status, body = self.server.answer(request)
        if status < 300:
            self.server.accepted.append(request)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.tried, self.accepted, self.flowing = [], [], threading.Event()
        self.answer = lambda request: (200, b"")
        self.stall, self.resume = self.flowing.clear, self.flowing.set

    def __enter__(self):
        self.resume()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.resume()
        self.shutdown()
        self.server_close()

    def wait(self, count):
        until(lambda: len(self.accepted) >= count)
        return list(self.accepted)
