"""Joining codes, and the audit trail."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, LargeBinary, String, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "codes",
        Column("digest", LargeBinary, primary_key=True),
        Column("kind", String(16), nullable=False),
        Column("name", Text, nullable=False, index=True),
        Column("group", Text),
        Column("expires", Double),
        Column("used", Boolean, nullable=False),
    )
    op.create_table(
        "audit",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("time", Double, nullable=False, index=True),
        Column("actor", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("user", String(64), index=True),
        Column("device", String(64)),
        Column("details", Text, nullable=False),
        Column("outcome", String(16), nullable=False),
    )
