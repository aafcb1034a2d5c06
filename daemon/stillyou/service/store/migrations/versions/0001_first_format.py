"""The first format."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, String, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "changes",
        Column("revision", BigInteger, nullable=False),
        Column("erasures", BigInteger, nullable=False),
    )
    op.create_table(
        "users",
        Column("name", String(64), primary_key=True),
        Column("version", BigInteger, nullable=False),
        Column("revision", BigInteger, nullable=False, index=True),
        Column("record", LargeBinary, nullable=False),
    )
    op.create_table(
        "devices",
        Column("name", String(64), primary_key=True),
        Column("user", String(64), nullable=False, index=True),
        Column("uid", String(32), nullable=False),
        Column("secret", LargeBinary, nullable=False),
        Column("added", Double, nullable=False),
        Column("version", BigInteger, nullable=False),
        Column("revision", BigInteger, nullable=False, index=True),
        Column("state", String(16), nullable=False, index=True),
        Column("status", LargeBinary, nullable=False),
        Column("record", LargeBinary, nullable=False),
        Column("models", Text, nullable=False),
        Column("templates", LargeBinary, nullable=False),
    )
    op.create_table(
        "events",
        Column("device", String(64), primary_key=True),
        Column("seq", BigInteger, primary_key=True),
        Column("time", Double, nullable=False, index=True),
        Column("type", String(16), nullable=False),
        Column("body", LargeBinary, nullable=False),
        Column("mark", String(16)),
    )
    op.create_table(
        "outbox",
        Column("target", String(64), primary_key=True),
        Column("device", String(64), primary_key=True),
        Column("seq", BigInteger, primary_key=True),
        Column("partition", Integer, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("due", Double, nullable=False),
        Index("ix_outbox_due", "target", "due"),
    )
    op.create_table(
        "counts",
        Column("device", String(64), primary_key=True),
        Column("day", Integer, primary_key=True),
        Column("keys", BigInteger, nullable=False),
        Column("motion", BigInteger, nullable=False),
        Column("alarms", Integer, nullable=False),
    )
    op.create_table(
        "models",
        Column("id", String(64), primary_key=True),
        Column("packed", LargeBinary, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("digest", LargeBinary, primary_key=True),
        Column("scope", String(16), nullable=False),
        Column("name", String(64), nullable=False, index=True),
        Column("for_device", Boolean, nullable=False),
        Column("expires", Double),
    )
    op.create_table(
        "workers",
        Column("id", String(32), primary_key=True),
        Column("renewed", Double, nullable=False),
    )
    leases = op.create_table(
        "leases",
        Column("partition", Integer, primary_key=True, autoincrement=False),
        Column("worker", String(32)),
        Column("renewed", Double, nullable=False),
    )
    op.bulk_insert(leases, [{"partition": partition, "renewed": 0.0} for partition in range(32)])
    op.execute("INSERT INTO changes VALUES (0, 0)")
