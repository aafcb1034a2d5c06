"""Mistakes in the config and in secrets are named, and nothing secret is quoted."""

import pytest

from rigs.integrations import SECRET
from stillyou.service.errors import Problem
from stillyou.service.telling.deliveries import open_all

HOOK = {"type": "webhook", "url": "https://127.0.0.1/hush", "secret_file": "secret"}
CAEP = {"type": "caep", "url": "https://127.0.0.1", "issuer": "us", "audience": "them", "key_file": "secret"}
HOME = {"type": "home_assistant", "url": "mqtt://127.0.0.1"}


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ([HOOK | {"url": "http://receiver.invalid/hush"}], r"line \d+: integrations\[0\]: .* unencrypted"),
        ([HOME | {"url": "mqtt://home.invalid"}], "unencrypted"),
        ([HOOK | {"url": "https://me:hush@127.0.0.1"}], "may not hold"),
        ([HOOK | {"url": "https://127.0.0.1:hush"}], "url must be"),
        ([HOOK | {"url": "hush"}], "url must be"),
        ([HOOK | {"url": "https://127.0.0.1/\nhush"}], "url must be"),
        ([HOOK | {"secret": "hush"}], r"integrations\[0\].secret: no such setting"),
        ([HOOK | {"secret_file": "hush"}], "cannot read secret_file"),
        ([HOOK | {"secret_file": None}], "STILLYOU_WEBHOOK_SECRET"),
        ([HOOK | {"events": ["locked"]}], "Invalid enum value 'locked'"),
        ([HOOK | {"events": []}], "length >= 1"),
        ([HOOK | {"name": "*"}], "name"),
        ([HOOK | {"type": "pigeon"}], "pigeon"),
        ([HOOK, HOOK], "two integrations are named webhook"),
        ([CAEP], "unencrypted RSA key"),
        ([CAEP | {"unenforced": True}], "may revoke"),
        ([CAEP | {"events": []}], "length >= 1"),
        ([HOME | {"username": "stillyou"}], "needs password_file"),
        ([{"type": "apprise", "url_file": "secret"}], "one that Apprise accepts"),
        ([{"type": "command", "run": ["echo hush"]}], "no shell splits"),
        ([{"type": "command", "run": "echo hush"}], "Expected `array`"),
    ],
)
def test_a_mistake_is_named(post, tmp_path, entries, complaint):
    (tmp_path / "secret").write_text(SECRET)
    with pytest.raises(Problem, match=complaint) as problem:
        open_all(post.load(*entries).integrations)
    assert "hush" not in str(problem.value) and SECRET not in str(problem.value)


@pytest.mark.parametrize("content", [b"", b"hush", b"hush" * 5000, SECRET.encode("utf-16"), b"whsec_" + b"hush!" * 9])
def test_a_weak_or_unreadable_secret_is_refused(post, tmp_path, content):
    (tmp_path / "secret").write_bytes(content)
    with pytest.raises(Problem, match=r"the integration webhook: .*secret.* must") as problem:
        open_all(post.load(HOOK).integrations)
    assert "hush" not in str(problem.value)


def test_a_secret_saved_on_windows_reads_like_any_other(post, tmp_path):
    (tmp_path / "secret").write_text(f"{SECRET} \r\n\r\n", "utf-8-sig")
    [hook] = post.load(HOOK).integrations
    assert hook.secret("secret", hook.secret_file) == SECRET
