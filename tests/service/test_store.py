import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stillyou.decision import authority
from stillyou.decision.core import Core
from stillyou.service import clock, views
from stillyou.service.config import Config
from stillyou.service.errors import StoreError
from stillyou.service.operator import Operator
from stillyou.service.store import history, registry, schema, tokens
from stillyou.service.store.database import FILE, Database
from stillyou.service.store.unit_of_work import UnitOfWork


def test_the_migrations_make_todays_tables_in_a_private_folder(tmp_path):
    tmp_path.chmod(0o755)
    with Database.in_folder(tmp_path).transaction() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.VERSION
    assert [path for path in (tmp_path, *tmp_path.iterdir()) if path.stat().st_mode & 0o077] == []


def test_a_folder_with_others_files_keeps_its_mode(tmp_path):
    (tmp_path / "notes").touch()
    tmp_path.chmod(0o755)
    Database.in_folder(tmp_path)
    assert (tmp_path.stat().st_mode & 0o777, (tmp_path / FILE).stat().st_mode & 0o777) == (0o755, 0o600)


def test_a_newer_format_is_refused(tmp_path):
    Database.in_folder(tmp_path).close()
    with sqlite3.connect(tmp_path / FILE) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="format 9999, from a newer stillyou"):
        Database.in_folder(tmp_path)


def test_a_write_from_an_outdated_copy_is_refused_with_its_events(tmp_path):
    operator = Operator(Config(state_dir=tmp_path))
    operator.add(["laptop"])
    work = UnitOfWork(operator.database, Core())
    device = work.device("laptop")
    operator.reset("laptop")
    authority.pause(device, clock.now(), 60, "owner")
    assert work.commit() is None
    assert [marked.event.reason for marked in views.show_device(operator.database, "laptop").events] == ["reset"]


def test_old_events_go_only_once_they_are_delivered(tmp_path):
    operator = Operator(Config(state_dir=tmp_path))
    operator.add(["laptop"])
    first, second = operator.pause("laptop", 60) + operator.pause("laptop", 0)
    with operator.database.transaction() as connection:
        for target in (history.MQTT, history.INTEGRATIONS):
            history.delivered(connection, target, [first])
    history.forget_before(operator.database, clock.now() + 1)
    assert history.recent(operator.database, "laptop") == [(second, None)]


def test_a_new_password_ends_the_old_one_and_the_devices_tokens(tmp_path):
    operator = Operator(Config(state_dir=tmp_path))
    (old,) = operator.add(["phone"])
    issued = tokens.issue(operator.database, "device", "phone", 600)
    assert tokens.find(operator.database, issued.token)
    (new,) = operator.renew(["phone"])
    assert not tokens.find(operator.database, issued.token)
    assert [registry.admits(operator.database, "phone", login.password) for login in (old, new)] == [False, True]
