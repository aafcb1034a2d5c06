"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from rigs import ROOT
from stillyou.messages.events import Event
from stillyou.messages.wire import decode
from stillyou.service import config

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/README.md"))]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_library_examples_run():
    for example in blocks("python.md", "python"):
        exec(example, {})


def test_the_event_is_one():
    assert decode(blocks("protocol.md", "json")[0], Event).type == "reauth"


@pytest.mark.parametrize("page", ["daemon.md", "cluster.md", "rollout.md", "sso.md", "audit.md"])
def test_the_configs_load(tmp_path, page):
    (path := tmp_path / "config.yaml").write_text(blocks(page, "yaml")[0])
    assert config.load(path) != config.Config()


def test_the_clusters_compose_config_loads():
    assert config.load(ROOT / "deploy/cluster/config.yaml").cluster


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
