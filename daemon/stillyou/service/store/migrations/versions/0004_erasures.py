"""Users and devices get an origin, by which an erasure is remembered without their names."""

import hashlib

from alembic import op
from sqlalchemy import Column, String, text

revision = "0004"
down_revision = "0003"

ADDED = {"devices": "SELECT name, added FROM devices", "users": 'SELECT "user", min(added) FROM devices GROUP BY 1'}


def upgrade() -> None:
    op.create_table("tombstones", Column("mark", String(48), primary_key=True))
    connection = op.get_bind()
    for table, query in ADDED.items():
        op.add_column(table, Column("origin", String(32), nullable=False, server_default=""))
        # Not random, because a store and its earlier backups are migrated apart, and must agree.
        added = dict.fromkeys(connection.scalars(text(f"SELECT name FROM {table}")))
        added.update((name, time) for name, time in connection.execute(text(query)))
        rows = [{"name": name, "origin": _origin(f"{table} {name} {time!r}")} for name, time in added.items()]
        if rows:
            connection.execute(text(f"UPDATE {table} SET origin = :origin WHERE name = :name"), rows)


def _origin(facts: str) -> str:
    return hashlib.sha256(facts.encode()).hexdigest()[:24]
