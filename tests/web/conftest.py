import re

import pytest

from rigs import free_port, program
from rigs.daemon import Daemon
from rigs.web import Seat, operator

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# The first three features take most of a new window's CPU. Our list replaces Playwright's, so the rest come from that.
UNUSED = """WebUIOmniboxPopup WebUIOmniboxAimPopup SpareRendererForSitePerProcess
AimEnabled HttpsUpgrades LensOverlay MediaRouter NetworkTimeServiceQuerying OptimizationHints PaintHolding"""
COMPLAINT = re.compile(r"Content Security Policy|Error: <\w+> attribute")
CAMERA = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


@pytest.fixture(scope="module")
def site():
    """The origin that the daemon allows."""
    return f"http://localhost:{free_port()}"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, site):
    http, policy = {"origins": [site], "hosts": ["stillyou.test"]}, {"grip": True, "answer_within": "5m"}
    with Daemon(tmp_path_factory.mktemp("daemon"), http=http, policy=policy) as daemon:
        yield daemon
        assert "could not be handled" not in daemon.log.read_text()


@pytest.fixture
def admin(daemon):
    return operator(daemon)


@pytest.fixture
def seat(admin):
    return Seat(admin)


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        args = [*QUIET, *CAMERA, f"--disable-features={','.join(UNUSED.split())}"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=args)


@pytest.fixture
def window(browser):
    """Opens a page with storage of its own. A script error, bad SVG or a breach of the policy fails the test."""
    contexts, faults = [], []

    def open_(url, **options):
        contexts.append(context := browser.new_context(**options))
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", lambda line: COMPLAINT.search(line.text) and faults.append(line.text))
        page = context.new_page()
        page.goto(url)
        return page

    pytest.importorskip("playwright.sync_api").expect.set_options(timeout=30_000)
    yield open_
    for context in contexts:
        context.close()
    assert not faults
