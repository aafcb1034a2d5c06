"""Questions put to the store. Each is one transaction, and its answer is decoded."""

from collections.abc import Collection
from typing import Any, NamedTuple, get_args

from sqlalchemy import ColumnElement, case, func, select, true

from stillyou.decision.records import DeviceRecord, Template, UserRecord
from stillyou.messages.events import DeviceState, State
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import read_state, unpack
from stillyou.service.store.schema import devices, users


class Found(NamedTuple):
    record: DeviceRecord
    state: DeviceState


def _devices(database: Database, which: ColumnElement[bool]) -> list[Found]:
    query = select(devices.c.name, devices.c.record, devices.c.status).where(which).order_by(devices.c.name)
    unsaved = database.unsaved.changes  # first, or it might be saved after the query and missed twice
    with database.transaction() as connection:
        rows = connection.execute(query).all()
    return [_found(unsaved.get(row.name, row)) for row in rows]


def _found(row: Any) -> Found:
    return Found(unpack(row.record, DeviceRecord, row.name), read_state(row.status))


def _named(names: Collection[str] | None) -> ColumnElement[bool]:
    return true() if names is None else devices.c.name.in_(names)


def devices_named(database: Database, names: Collection[str] | None) -> list[Found]:
    """By name. None is all."""
    return _devices(database, _named(names))


def device_and_alarmed_siblings(database: Database, name: str) -> list[Found]:
    """A device, and those of its user's others that are challenged or locked."""
    alarms = "challenged", "locked"
    unsaved = {each: change for each, change in database.unsaved.changes.items() if change.state in alarms}
    if name in unsaved:  # nothing in the store can matter, and it may be out of reach
        return [_found(unsaved[name])]
    user = select(devices.c.user).where(devices.c.name == name).correlate(None).scalar_subquery()
    alarmed = (devices.c.user == user) & (devices.c.state.in_(alarms) | devices.c.name.in_(unsaved))
    found = _devices(database, (devices.c.name == name) | alarmed)
    return [each for each in found if each.record.name == name or each.record.state in alarms]


def search_devices(
    database: Database, text: str = "", state: State | None = None, offset: int = 0, limit: int = 0
) -> tuple[list[str], dict[State, int]]:
    """A page of names, alarms first; and how many in each state have the text in their name or their user's."""
    either = devices.c.name.contains(text, autoescape=True) | devices.c.user.contains(text, autoescape=True)
    matching = [either] if text else []
    urgency = case({"locked": 0, "challenged": 1}, value=devices.c.state, else_=2)
    page = select(devices.c.name).where(*matching, *([devices.c.state == state] if state else []))
    with database.transaction() as connection:
        tally = connection.execute(select(devices.c.state, func.count()).where(*matching).group_by(devices.c.state))
        counts = dict.fromkeys(get_args(State), 0) | {row[0]: row[1] for row in tally}
        names = connection.scalars(page.order_by(urgency, devices.c.name).offset(offset).limit(limit))
        return list(names), counts


def owners(database: Database, names: Collection[str] | None = None) -> dict[str, str]:
    """Each device's user."""
    with database.transaction() as connection:
        return dict(connection.execute(select(devices.c.name, devices.c.user).where(_named(names))).all())


def uids(database: Database, names: Collection[str] | None = None) -> dict[str, str]:
    with database.transaction() as connection:
        return dict(connection.execute(select(devices.c.name, devices.c.uid).where(_named(names))).all())


def announced_since(database: Database, revision: int) -> list[str]:
    with database.transaction() as connection:
        return list(connection.scalars(select(devices.c.name).where(devices.c.revision > revision)))


def due(database: Database, before: float, states: Collection[str]) -> list[str]:
    """The devices that time alone will change before then, and those in these states."""
    query = select(devices.c.name).where((devices.c.wakes < before) | devices.c.state.in_(states))
    with database.transaction() as connection:
        return list(connection.scalars(query))


def identified_payloads(database: Database, names: Collection[str] | None = None) -> dict[str, tuple[str, bytes]]:
    """Each device's uid and `out/state`."""
    changes = database.unsaved.changes.values()
    unsaved = {its.name: (its.uid, its.status) for its in changes if names is None or its.name in names}
    if names and len(unsaved) == len(names):  # the store may be out of reach
        return unsaved
    with database.transaction() as connection:
        rows = connection.execute(select(devices.c.name, devices.c.uid, devices.c.status).where(_named(names)))
        return {name: (uid, status) for name, uid, status in rows} | unsaved


def payloads(database: Database, names: Collection[str] | None = None) -> dict[str, bytes]:
    return {name: payload for name, (_, payload) in identified_payloads(database, names).items()}


def states(database: Database, names: Collection[str] | None = None) -> dict[str, DeviceState]:
    return {name: read_state(payload) for name, payload in payloads(database, names).items()}


def states_of_user(database: Database, user: str) -> dict[str, DeviceState]:
    return {found.record.name: found.state for found in _devices(database, devices.c.user == user)}


def has_user(database: Database, name: str) -> bool:
    with database.transaction() as connection:
        return connection.scalar(select(users.c.name).where(users.c.name == name)) is not None


def users_named(database: Database, name: str | None = None) -> list[tuple[UserRecord, list[str]]]:
    """One user or all, each with their devices, oldest first."""
    query = select(users.c.name, users.c.record, devices.c.name).join_from(
        users, devices, devices.c.user == users.c.name, isouter=True
    )
    query = query.where(true() if name is None else users.c.name == name).order_by(users.c.name, devices.c.added)
    found: dict[str, tuple[UserRecord, list[str]]] = {}
    with database.transaction() as connection:
        for user, packed, device in connection.execute(query):
            if user not in found:
                found[user] = unpack(packed, UserRecord, user), []
            found[user][1].extend(filter(None, [device]))
    return list(found.values())


def others_credentials(database: Database, user: str, method: str) -> list[bytes]:
    records = (record for record, _ in users_named(database) if record.name != user)
    return [record.methods[method] for record in records if method in record.methods]


def templates(database: Database, names: Collection[str]) -> list[Template]:
    with database.transaction() as connection:
        rows = connection.execute(select(devices.c.name, devices.c.templates).where(_named(names))).all()
    return [template for name, packed in rows for template in unpack(packed, list[Template], name)]
