"""Counts become rows, so that a new signal needs no new column. Devices say when time alone will change them.

It also makes room for a keyring. Records are sealed when the store is first opened with a key.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, String

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "daily_counts",
        Column("device", String(64), primary_key=True),
        Column("day", Integer, primary_key=True),
        Column("name", String(32), primary_key=True),
        Column("count", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    for name in ("keys", "motion", "alarms"):
        op.execute(f"INSERT INTO daily_counts SELECT device, day, '{name}', {name} FROM counts WHERE {name} > 0")
    op.drop_table("counts")
    op.add_column("devices", Column("wakes", Double))
    op.create_index("ix_devices_wakes", "devices", ["wakes"])
    op.execute("UPDATE devices SET wakes = 0 WHERE state IN ('challenged', 'paused')")
    op.create_index("ix_outbox_event", "outbox", ["device", "seq"])
    op.add_column("changes", Column("traces", BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "key_slots",
        Column("id", LargeBinary, primary_key=True),
        Column("salt", LargeBinary, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
    )
