"""The browser client, on a page of another origin."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rigs import until
from rigs.web import OWNER, Seat, press, rows_of
from stillyou.demo.typist import Typist
from stillyou.service.http.api import TOO_OFTEN

PRIVATE = """
<input class=private type=password>
<input class=private autocomplete=one-time-code>
<input class=private autocomplete="billing cc-number">
<input class=private autocomplete=new-password>
<input class=private name=cardNumber>
<input class=private name=user_otp>
<input class=private name=api_key>
<input class=private aria-label=Password>
<input class=private placeholder="6-digit code">
<label>Card number <input class=private></label>
<b id=words>Recovery phrase</b><textarea class=private aria-labelledby=words></textarea>
<input class=private inputmode=numeric>
<input class=private style="-webkit-text-security: disc">
<input class=private type=password id=shown>
<textarea class=private data-private></textarea>
<div data-private><p class=private contenteditable>.</p></div>
<div data-private id=open></div><div id=closed></div>
"""
PAGE = """<!doctype html><textarea id=prose></textarea>
<input name=shipping_note placeholder="Your opinion"><p id=rich contenteditable>.</p>%s
<script type=module>
import { watch } from "%s/stillyou.js";
window.heard = [];
window.guard = watch({
  token: () => fetch("/token").then((reply) => reply.json()),
  onevent: (event) => heard.push(event.type),
  onerror: () => heard.push("error"),
});
</script>"""


@pytest.fixture
def host(daemon, seat, site):
    """A site whose page is the seat's. It holds the tokens that it gave."""
    given = []

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            body = PAGE % (PRIVATE, daemon.url)
            if self.path == "/token":
                given.append(Seat(seat.admin, name=seat.name))
                body = json.dumps({"name": seat.name, "token": given[-1].token})
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", int(site.rpartition(":")[2])), Site) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield given
        server.shutdown()


@pytest.fixture
def page(host, window, site):
    return ready(window(site))


def ready(page):
    page.wait_for_function("window.guard?.state")
    page.focus("#prose")
    return page


def sent(page, kind):
    """Grows as the page sends."""
    bodies = []
    page.on("request", lambda request: request.url.endswith(f"/in/{kind}") and bodies.append(request.post_data_json))
    return bodies


def test_private_fields_send_nothing(page):
    bodies = sent(page, "keys")
    page.evaluate("shown.type = 'text'")
    for field in page.locator(".private").all():
        field.focus()
        page.keyboard.type("zz")
    for mode, field in {"open": "<input>", "closed": "<input type=password>"}.items():
        attach = "(host, [mode, field]) => (window.root = host.attachShadow({ mode })).innerHTML = field"
        page.locator(f"#{mode}").evaluate(attach, [mode, field])
        page.evaluate("root.firstChild.focus()")
        page.keyboard.type("zz")
        assert page.evaluate("root.firstChild.value") == "zz"
    page.evaluate("document.activeElement.blur()")
    page.keyboard.type("zz")
    page.dispatch_event("#prose", "keydown", {"code": "KeyZ"})
    page.evaluate("guard.flush()")
    assert bodies == []

    for field, letter in {"#prose": "a", "[name=shipping_note]": "b", "#rich": "c"}.items():
        page.locator(field).press(letter)
    page.evaluate("guard.flush()")
    page.evaluate("guard.flush()")
    assert [code for body in bodies for code in body["code"]] == ["KeyA", "KeyB", "KeyC"]
    assert "Key" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")


def test_a_site_without_onerror_is_warned(page, daemon):
    with page.expect_console_message(lambda line: "must give { name, token }" in line.text):
        page.evaluate(f"import('{daemon.url}/stillyou.js').then(({{ watch }}) => void watch({{ token: 'sy_a' }}))")


def test_times_arrive_as_typed(page):
    bodies, rows = sent(page, "keys"), rows_of(Typist(2).message(20))  # with overlaps, across several messages
    press(page, rows)
    until(lambda: page.evaluate("guard.flush()") or sum(len(body["code"]) for body in bodies) == len(rows))
    got = [row for body in bodies for row in rows_of(body)]
    shift = got[0][1] - rows[0][1]
    assert len(bodies) > 1
    assert [code for code, *_ in got] == [code for code, *_ in rows]
    assert [down - shift for _, down, _ in got] == pytest.approx([down for _, down, _ in rows], abs=2)


def test_it_survives_lost_connections_dead_tokens_reloads_and_tabs(page, host, seat, site):
    typist = Typist(OWNER)

    def learns(tab, meanwhile):
        before = seat.state["progress"]
        press(tab, rows_of(typist.message(30)), wait=False)
        meanwhile()
        until(lambda: tab.evaluate("0") or seat.state["progress"] > before)

    page.context.set_offline(True)
    learns(page, lambda: (page.evaluate("guard.flush()"), page.context.set_offline(False)))
    host[-1].ok("DELETE /v1/session")
    learns(page, lambda: None)
    learns(page, page.reload)

    second = page.context.new_page()
    second.goto(site)
    learns(ready(second), lambda: None)
    seat.admin.ok(f"POST {seat.path}/pause")
    for tab in (ready(page), second):
        tab.wait_for_function("heard.includes('paused')")
    page.goto("about:blank")
    seat.admin.ok(f"POST {seat.path}/pause", {"seconds": 0})
    page.goto(site)
    assert ready(page).evaluate("heard") == ["cleared"]


def test_a_token_is_renewed_behind_a_proxy_whose_address_is_throttled(page, host, seat, site):
    def throttle(route):
        if host[0].token not in route.request.headers["authorization"]:
            return route.fallback()
        refusal = {"reason": TOO_OFTEN.reason}
        return route.fulfill(status=429, json=refusal, headers={"Access-Control-Allow-Origin": site})

    page.route("**/in/keys", throttle)
    press(page, rows_of(Typist(OWNER).message(30)), wait=False)
    until(lambda: page.evaluate("0") or seat.state["progress"] > 0)
    assert len(host) == 2


def test_motion_is_sent_in_our_units_but_not_around_a_secret(host, window, site, seat):
    page = window("about:blank")
    devtools, bodies = page.context.new_cdp_session(page), sent(page, "motion")
    for sensor in ("accelerometer", "linear-acceleration", "gyroscope"):
        devtools.send("Emulation.setSensorOverrideEnabled", {"type": sensor, "enabled": True})
    page.goto(site)
    ready(page)
    readings = {"accelerometer": (1, 2, 9.5), "linear-acceleration": (0, 0, 0), "gyroscope": (0.5, -1, 2)}

    def shake():
        for sensor, axes in readings.items():
            reading = {"xyz": dict(zip("xyz", axes, strict=True))}
            devtools.send("Emulation.setSensorOverrideReadings", {"type": sensor, "reading": reading})
        page.wait_for_timeout(200)
        page.evaluate("guard.flush()")

    until(lambda: shake() or (bodies and bodies[-1]["gyro"]["t"]))
    for ours, sensor in {"accel": "accelerometer", "gyro": "gyroscope"}.items():
        assert [bodies[-1][ours][axis][-1] for axis in "xyz"] == pytest.approx(readings[sensor], abs=0.06)
    page.focus("[type=password]")
    since = page.evaluate("Date.now()")
    shake()
    shake()
    assert max(body["accel"]["t"][-1] for body in bodies) < since + 50
    assert page.evaluate("heard") == []
