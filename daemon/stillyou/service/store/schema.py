"""The tables as they are today. Every change here needs a migration."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, String, Table, Text

from stillyou.decision.records import new_id
from stillyou.service.store.sealing import Sealed

VERSION = "0004"

metadata = MetaData()

# One row. A write that other processes must notice takes the next revision, and stamps its rows with it.
changes = Table(
    "changes",
    metadata,
    Column("revision", BigInteger, nullable=False),
    Column("erasures", BigInteger, nullable=False),
    Column("traces", BigInteger, nullable=False, server_default="0"),  # see traces.py
)

# The keyring, once for each secret that opens it.
key_slots = Table(
    "key_slots",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("salt", LargeBinary, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("record", Sealed, nullable=False),
    Column("origin", String(32), nullable=False, default=new_id, server_default=""),  # the same in every backup
)

devices = Table(
    "devices",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("user", String(64), nullable=False, index=True),
    Column("uid", String(32), nullable=False),
    Column("origin", String(32), nullable=False, default=new_id, server_default=""),  # unlike uid, a restore keeps it
    Column("secret", LargeBinary, nullable=False),  # the SHA-256 of its random password
    Column("added", Double, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("state", String(16), nullable=False, index=True),
    Column("wakes", Double, index=True),  # when the passing of time alone will next change it
    Column("status", LargeBinary, nullable=False),  # its out/state payload
    Column("record", Sealed, nullable=False),
    Column("models", Text, nullable=False),  # that its templates need, separated by spaces
    Column("templates", Sealed, nullable=False),
)

# Who has been erased; see tombstones.py.
tombstones = Table("tombstones", metadata, Column("mark", String(48), primary_key=True))

events = Table(
    "events",
    metadata,
    Column("device", String(64), primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("type", String(16), nullable=False),
    Column("body", Sealed, nullable=False),
    Column("mark", String(16)),  # the operator's finding: "owner" or "intruder"
)

# What is still to be told: one row for each event and target, "mqtt" or an integration.
outbox = Table(
    "outbox",
    metadata,
    Column("target", String(64), primary_key=True),
    Column("device", String(64), primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("partition", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due", Double, nullable=False),
    Index("ix_outbox_due", "target", "due"),
    Index("ix_outbox_event", "device", "seq"),
)

counts = Table(
    "daily_counts",
    metadata,
    Column("device", String(64), primary_key=True),
    Column("day", Integer, primary_key=True),  # UTC days since 1970
    Column("name", String(32), primary_key=True),  # a signal's, or "alarms"
    Column("count", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

models = Table(
    "models",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("scope", String(16), nullable=False),
    Column("name", String(64), nullable=False, index=True),  # an operator's token's own, or else its device's
    Column("for_device", Boolean, nullable=False),
    Column("expires", Double),
)

codes = Table(
    "codes",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("kind", String(16), nullable=False),
    Column("name", Text, nullable=False, index=True),  # of the user or the workstation that it lets join
    Column("group", Text),
    Column("expires", Double),
    Column("used", Boolean, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("time", Double, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("user", String(64), index=True),
    Column("device", String(64)),
    Column("details", Text, nullable=False),
    Column("outcome", String(16), nullable=False),
)

# A cluster's workers, and which of them serves each partition of the devices.
workers = Table(
    "workers",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("renewed", Double, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("worker", String(32)),
    Column("renewed", Double, nullable=False),
)
