"""The daemon's HTTP side as a program and as a browser see it."""

import base64
import json
import secrets
import signal
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from typing import Any, NamedTuple

from rigs import shared
from stillyou.demo.typist import Typist
from stillyou.messages.wire import as_bytes
from stillyou.service.store import tokens
from stillyou.verifiers.keys.keymap import KEYS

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
        opening = Caller(self.url, link.partition("#")[2])
        return Caller(self.url, opening.ok("POST /v1/session")["token"])


def operator(daemon, scope="full", name=None):
    return Caller(daemon.url, tokens.issue_named(daemon.operator.database, scope, name or unique("ops"), None).token)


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
        super().__init__(admin.url, admin.ok(f"POST {self.path}/tokens", {"user": self.user})["token"])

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

    def set_up(self, method, samples):
        link = self.admin.ok(f"POST {self.path}/links", {"page": "setup"})["url"]
        self.follow(link).ok(f"PUT /v1/setup/{method}", {"samples": samples})
        return self

    def answer(self, method, sample=None, by=None):
        body = {"challenge": self.state["challenge"]["id"], "method": method, "sample": sample}
        return (by or self)(f"POST {self.path}/in/answer", body)


def recorded(subject):
    """One person's real copy-typing, as rows of (code, down, up) with the codes that a browser gives."""
    import pandas as pd

    frame = pd.read_parquet(shared("data/keys/neuroqwerty.parquet"), filters=[("subject", "==", subject)])
    frame = frame[frame.session == frame.session.iloc[0]].sort_values("down")
    names = {key: code for code, key in KEYS.items() if isinstance(code, str) and key > 0}
    rows = frame[["code", "down", "up"]].itertuples(index=False)
    return [
        (names[KEYS[code]], float(down), float(up))
        for code, down, up in rows
        if KEYS.get(code) in names and 0 < up - down < 1000
    ]


def press(page, rows, wait=True, start=None):
    """Real key events, stamped with the rows' times from `start` or from now, at that pace or all at once."""
    devtools = page.context.new_cdp_session(page)
    moments = [(down, "keyDown", code) for code, down, _ in rows] + [(up, "keyUp", code) for code, _, up in rows]
    moments.sort(key=lambda moment: moment[0])
    start = start or time.time() - moments[0][0] / 1000
    for moment, kind, code in moments:
        text = " " if code == "Space" else code[-1].lower() if code.startswith(("Key", "Digit")) else ""
        time.sleep(wait * max(0, start + moment / 1000 - time.time()))
        event = {"type": kind, "code": code, "key": text or code, "text": text, "timestamp": start + moment / 1000}
        devtools.send("Input.dispatchKeyEvent", event)
    devtools.detach()


def rows_of(message):
    return list(zip(message["code"], message["down"], message["up"], strict=True))


def enter_pin(page, sample, into=".pin"):
    page.locator(into).focus()
    press(page, [(f"Digit{digit}", down, up) for digit, down, up in rows_of(sample)], wait=False)
    page.keyboard.press("Enter")


def sign(page, sample, pointer="mouse"):
    """With a "mouse", "pen" or "touch"."""
    box, devtools = page.locator(".paper").bounding_box(), page.context.new_cdp_session(page)
    start, last = time.time(), len(sample["t"]) - 1
    for index, (t, x, y) in enumerate(zip(sample["t"], sample["x"], sample["y"], strict=True)):
        place = {"x": box["x"] + 70 + 0.8 * x, "y": box["y"] + box["height"] / 2 + 0.8 * y}
        phase, event = (index > 0) + (index == last), {"timestamp": start + t / 1000}
        if pointer == "touch":
            event |= {"type": ("touchStart", "touchMove", "touchEnd")[phase], "touchPoints": [place]}
        else:
            event |= place | {"type": ("mousePressed", "mouseMoved", "mouseReleased")[phase], "button": "left"}
            event |= {"pointerType": pointer, "force": 0.6, "buttons": int(phase < 2)}
        devtools.send("Input.dispatchTouchEvent" if pointer == "touch" else "Input.dispatchMouseEvent", event)
    devtools.detach()
    page.get_by_role("button", name="Done").click()
