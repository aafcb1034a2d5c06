"""The pointer in Chromium: what is captured, and a visitor who never types."""

import time

import pandas as pd
import pytest

from rigs import shared, until
from rigs.pages import PHONE, click, devtools_of, point, shows
from stillyou.lab.recordings import payloads
from stillyou.service.http import links

KEYPAD = "".join(f"<button>{digit}</button>\n" for digit in "1234567890")
OLD_KEYPAD = "".join(f"<input type=button value={digit}>" for digit in "1234567890")
PAGE = f"""<!doctype html><meta name=viewport content="width=device-width">
<p id=plain style="height: 200px">{"So much text shows that the page as a whole is no keypad. " * 2}</p>
<div id=keypad style="padding: 20px">{KEYPAD}</div>
<div id=old>{OLD_KEYPAD}</div>
<div data-private><p id=marked>A keyboard of pictures</p></div>
<input id=password type=password> <input id=card autocomplete=cc-number>
<script type=module>
import {{ watch }} from "DAEMON/stillyou.js";
window.heard = [];
window.guard = watch({{
  token: () => fetch("/token").then((reply) => reply.json()),
  onevent: (event) => heard.push(`${{event.type}} ${{event.reason}}`),
  OPTIONS
}});
</script>"""


@pytest.fixture
def visit(host, window, site):
    def open_(options="pointer: true", page=PAGE, **browser):
        host.page = page.replace("OPTIONS", options)
        page = window(site, **browser)
        page.wait_for_function("window.guard?.state")
        page.sent = []
        page.on("request", lambda r: r.url.endswith("/in/pointer") and page.sent.append(r.post_data_json))
        return page

    return open_


def kinds(page):
    """Of the events that were sent since the last call."""
    page.evaluate("guard.flush().then(guard.flush)")
    bodies, page.sent[:] = page.sent[:], []
    return [(body["input"], kind) for body in bodies for kind in body["kind"]]


def test_a_site_that_did_not_ask_captures_no_pointer(visit):
    page = visit(options="")
    page.click("#plain")
    assert kinds(page) == []


def test_nothing_is_captured_where_it_could_spell_a_secret(visit):
    page = visit()
    page.click("#plain")
    assert kinds(page) == [("mouse", 0), ("mouse", 1), ("mouse", 2)]
    page.click("#keypad", position={"x": 5, "y": 5})
    for place in ("#keypad button", "#old input", "#marked", "#password", "#card"):
        page.click(place)
    page.hover("#plain")  # while the card number has the focus
    page.evaluate("dispatchEvent(new PointerEvent('pointermove', {pointerType: 'mouse'}))")
    assert kinds(page) == []


def test_swipes_are_kept_apart_and_taps_are_never_sent(visit):
    page = visit(**PHONE)
    page.tap("#plain")
    assert kinds(page) == []
    for kind, y in {"touchStart": 180, "touchMove": 100, "touchEnd": 100}.items():
        devtools_of(page).send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 100, "y": y}]})
    assert kinds(page) == [("touch", 1), ("touch", 0), ("touch", 2)]


def test_try_it_captures_the_pointer_once_it_is_asked_to(daemon, window):
    page = window(links.for_operator(daemon.operator.database, daemon.url, "try").url)
    page.get_by_label("Use the pointer too").check()
    with page.expect_request("**/in/pointer"):
        click(page, "Click me")
    shows(page, "The pointer can enrol you too")


def test_real_movement_enrols_a_visitor_who_never_types_and_another_persons_brings_reauth(visit):
    """Both people are from Balabit's set, at a remote desktop's rate, which takes fewer events than a browser's."""
    people = pd.read_parquet(shared("data/pointer/balabit.parquet"), filters=[("subject", "in", [15, 35])])
    page = visit(
        page=PAGE[: PAGE.index("<p")] + PAGE[PAGE.index("<script") :], viewport={"width": 1920, "height": 1080}
    )
    clock = time.time()

    def use(subject, seconds, until_heard):
        nonlocal clock
        rows = people[(people.subject == subject) & (people.kind < 3)]
        rows = rows.assign(t=1000 * payloads.seconds_of_use(rows.t.to_numpy(float))).query(f"t < {1000 * seconds}")
        for message in payloads.pointer(rows, 20):
            point(page, message.payload, clock)
            page.evaluate("guard.flush()")
        clock += seconds
        until(lambda: until_heard in page.evaluate("heard"))
        return page.evaluate("heard")

    assert use(15, 600, "enrolled profile_ready") == ["enrolled profile_ready"]
    use(35, 180, "reauth pointer_mismatch")
