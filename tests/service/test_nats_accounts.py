import os
import stat

import pytest

from stillyou.service.cluster import accounts
from stillyou.service.cluster.settings import ClusterSettings
from stillyou.service.mqtt.settings import BrokerSettings

NATS = 12345  # its user and group


@pytest.fixture
def update(tmp_path, monkeypatch):
    monkeypatch.setenv("STILLYOU_BROKER_PASSWORD", "secret")
    cluster = ClusterSettings(nats_url="nats://127.0.0.1:4222", accounts_file=tmp_path / "users.conf")
    before = os.umask(0o077)  # the daemon's
    yield lambda *names: accounts.update(cluster, BrokerSettings(), dict.fromkeys(names, "password"), ())
    os.umask(before)


def access(file):
    return stat.S_IMODE(file.stat().st_mode), file.stat().st_uid, file.stat().st_gid


def test_the_file_keeps_its_mode_owner_and_link(update, tmp_path):
    update()
    file = (tmp_path / "users.conf").rename(tmp_path / "real.conf")
    assert access(file)[0] == 0o640
    (tmp_path / "users.conf").symlink_to(file)
    file.chmod(0o644)
    if os.geteuid() == 0:
        os.chown(file, NATS, NATS)
    before = access(file)
    update("laptop")
    assert (access(file), '"laptop"' in file.read_text()) == (before, True)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["real.conf", "users.conf"]


def test_a_worker_that_cannot_give_a_file_away_writes_in_place(update, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    update()
    inode = (tmp_path / "users.conf").stat().st_ino
    monkeypatch.setattr(os, "chown", refuse)
    update("laptop")
    [file] = tmp_path.iterdir()
    assert (file.stat().st_ino, '"laptop"' in file.read_text()) == (inode, True)


def test_a_login_that_was_added_by_hand_is_not_replaced(update, tmp_path):
    update()
    file = tmp_path / "users.conf"
    file.write_text(before := file.read_text().replace("\n]", '\n{"user": "printer", "password": "its own"}\n]'))
    with pytest.raises(ValueError, match="a login named printer"):
        update("printer")
    assert file.read_text() == before
