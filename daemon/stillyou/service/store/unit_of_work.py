"""The engine and the store, kept in step. The daemon and the command line each work through one."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection, select

from stillyou.decision.core import Core
from stillyou.decision.device import Device
from stillyou.decision.models import Models
from stillyou.decision.profiles import User
from stillyou.messages.events import Event
from stillyou.service import clock
from stillyou.service.config import Config
from stillyou.service.store import history, registry, saved_models
from stillyou.service.store.database import Database
from stillyou.service.store.partitions import Assignment
from stillyou.service.store.schema import changes, devices, users


def open_store(config: Config) -> tuple[Database, Models]:
    database = Database.at(config.database) if config.database else Database.in_folder(config.state_dir)
    folders = {str(signal): folder for signal, folder in config.models.items()}
    return database, Models(folders, partial(saved_models.load, database))


@dataclass
class News:
    """What has been committed, here or by another process, and may now be told."""

    events: list[Event] = field(default_factory=list)
    states: dict[str, bytes] = field(default_factory=dict)  # out/state payloads
    foreign: bool = False  # another process wrote it, and its events are only in the outbox
    erasures: bool = False

    def __bool__(self) -> bool:
        return bool(self.states or self.erasures)


class UnitOfWork:
    """Holds the devices that are in use. With `announce`, each write is stamped for the daemon to notice."""

    def __init__(
        self, database: Database, engine: Core, *, announce: bool, assignment: Assignment | None = None
    ) -> None:
        self.assignment = assignment or Assignment()
        self.database, self.engine, self._announce = database, engine, announce
        self._versions: dict[Device | User, int] = {}
        self._own_revisions: set[int] = set()
        self._saved: dict[Device | User, object] = {}  # a device's templates and a user's record, as the store has them
        with self.database.transaction() as connection:
            self._revision, self._erasures = connection.execute(select(changes)).one()

    def device(self, name: str) -> Device | None:
        if device := self.engine.devices.get(name):
            return device
        with self.database.transaction() as connection:
            stored = registry.read_device(connection, name)
        if not stored or not self.user(stored.record.user):
            return None
        device = self.engine.admit(stored.record)
        self._versions[device], self._saved[device] = stored.version, device.templates
        return device

    def user(self, name: str) -> User | None:
        if user := self.engine.users.get(name):
            return user
        with self.database.transaction() as connection:
            stored = registry.read_user(connection, name)
        if not stored:
            return None
        user = self.engine.users[name] = User(stored.record, stored.templates, self.engine.models)
        self._versions[user], self._saved[user] = stored.version, deepcopy(user.record)
        return user

    def register(self, passwords: dict[Device, str]) -> bool:
        """Store devices that the engine has just added, all or none."""
        with self.database.transaction() as connection:
            revision = registry.next_revision(connection)
            for user in {device.user for device in passwords}:
                if user not in self._versions:
                    registry.add_user(connection, user.record, revision)
                elif not registry.write_user(connection, user.record, self._versions[user], revision):
                    connection.rollback()
                    return False
            for device, password in passwords.items():
                registry.add_device(connection, device, password, clock.now(), revision)
        return True

    def commit(self, also: Iterable[Device] = (), *, whole: bool = False) -> News:
        """Save what is urgent, with its events, in one transaction; after a `StoreError`, all is still to be saved.

        A device that another process wrote first takes that change in place of its own. With `whole`, nothing is
        saved then.
        """
        journal, news = self.engine.journal, News()
        due = journal.urgent.union(also)
        if not due:
            return news
        with self.database.transaction(durable=self._announce or bool(journal.urgent)) as connection:
            self.assignment.fence(connection, (device.name for device in due))
            news.states, written_users, revision = self._write(connection, due)
            if whole and len(news.states) < len(due):
                connection.rollback()
                return News()
            news.events = [event for event in journal.events if event.device in news.states]
            history.record(connection, news.events)
            tallies = {device.name: device.tally for device in due if device.tally and device.name in news.states}
            history.count(self.database, connection, tallies, clock.now())
        journal.events.clear()
        journal.urgent.clear()
        if revision is not None and not self._announce:
            self._own_revisions.add(revision)
        for user in written_users:
            self._versions[user] += 1
            self._saved[user] = deepcopy(user.record)
        for device in due:
            journal.touched.pop(device, None)
            if device.name in news.states:
                self._versions[device] += 1
                self._saved[device] = device.templates
                device.tally.clear()
            else:
                self._discard_unsaved(device)
                self._versions[device] = -1
        for user in {device.user for device in due if device.name not in news.states}:
            self._reload(user)
        return news

    def _write(self, connection: Connection, due: set[Device]) -> tuple[dict[str, bytes], set[User], int | None]:
        # Other processes hold a user's record and templates too, but only one holds a device.
        learned = {device for device in due if device.templates is not self._saved[device]}
        shared = {device.user for device in due if device in learned or device.user.record != self._saved[device.user]}
        revision = registry.next_revision(connection) if shared or self._announce else None
        written, refused = set(), set()
        for user in shared:
            assert revision is not None
            if user.record == self._saved[user]:
                registry.stamp_user(connection, user.record.name, revision)
            elif registry.write_user(connection, user.record, self._versions[user], revision):
                written.add(user)
            else:
                refused.add(user)
        states = {}
        for device in (device for device in due if device.user not in refused):
            stamp = revision if self._announce else None
            if state := registry.write_device(connection, device, self._versions[device], stamp, device in learned):
                states[device.name] = state
        return states, written, revision

    def refresh(self) -> News:
        """Catch up with what other processes have announced, if anything."""
        with self.database.transaction() as connection:
            revision, erasures = connection.execute(select(changes)).one()
            own, seen = self._own_revisions, self._revision
            if revision - seen == len(own):
                self._revision, self._own_revisions = revision, set()
                return News()
            changed = select(devices.c.name, devices.c.user, devices.c.state, devices.c.status)
            rows = connection.execute(changed.where(devices.c.revision > seen)).all()
            stale = set(connection.scalars(select(users.c.name).where(users.c.revision > seen)))
        news = News(states={row.name: row.status for row in rows}, foreign=True, erasures=erasures != self._erasures)
        stale.update(row.user for row in rows)
        if news.erasures:
            stale.update(self.engine.devices[name].record.user for name in self.erased(self.uids()))
        for name in stale & self.engine.users.keys():
            self._reload(self.engine.users[name])
        for row in rows:
            if row.state in ("challenged", "paused") and self.assignment.holds(row.name):
                self.device(row.name)
        self._revision, self._erasures, self._own_revisions = revision, erasures, set()
        return news

    def uids(self) -> dict[str, str]:
        return {name: device.record.uid for name, device in self.engine.devices.items()}

    def erased(self, uids: dict[str, str]) -> list[str]:
        """Which of these devices are gone, or have been replaced by a namesake."""
        with self.database.transaction() as connection:
            stored = set(connection.scalars(select(devices.c.uid)))
        return [name for name, uid in uids.items() if uid not in stored]

    def load_deadlines(self) -> list[Device]:
        with self.database.transaction() as connection:
            states = ("challenged", "paused", *["locked"] * self.engine.policy.monitor)  # monitor mode ends a lock
            names = connection.scalars(select(devices.c.name).where(devices.c.state.in_(states))).all()
        return [device for name in names if self.assignment.holds(name) and (device := self.device(name))]

    def release_where(self, chosen: Callable[[str], bool]) -> None:
        for device in [device for name, device in self.engine.devices.items() if chosen(name)]:
            self.release(device)

    def release(self, device: Device) -> None:
        """Let a device leave memory, with whatever it has not saved; its user follows their last device."""
        self._discard_unsaved(device)
        self.engine.journal.waiting.discard(device)
        self.engine.devices.pop(device.name, None)
        self._versions.pop(device, None)
        self._saved.pop(device, None)
        if not any(name in self.engine.devices for name in device.user.templates):
            self._release_user(device.user)

    def _release_user(self, user: User) -> None:
        self.engine.users.pop(user.record.name, None)
        self._versions.pop(user, None)
        self._saved.pop(user, None)

    def _discard_unsaved(self, device: Device) -> None:
        journal = self.engine.journal
        if device in journal.urgent:
            journal.urgent.discard(device)
            journal.events[:] = [event for event in journal.events if event.device != device.name]
        journal.touched.pop(device, None)

    def _reload(self, user: User) -> None:
        """Take the stored user, and those of their held devices that were written elsewhere. Windows are kept."""
        held = [self.engine.devices[name] for name in user.templates if name in self.engine.devices]
        with self.database.transaction() as connection:
            stored = registry.read_user(connection, user.record.name)
            rows = {device: registry.read_device(connection, device.name) for device in held}
        kept = {}
        adopted: dict[Device, None] = {}
        for device, row in rows.items():
            if not stored or not row or row.record.uid != device.record.uid:
                self.release(device)
            elif row.version != self._versions[device]:
                self._discard_unsaved(device)
                device.adopt(row.record)
                self._versions[device], adopted[device] = row.version, None
            else:
                kept[device.name] = device.templates
        if not stored or not any(name in self.engine.devices for name in stored.templates):
            self._release_user(user)
            return
        if stored.version != self._versions.get(user):
            user.record, self._saved[user], self._versions[user] = (
                stored.record,
                deepcopy(stored.record),
                stored.version,
            )
        user.set_templates({**stored.templates, **kept})
        self._saved.update((device, device.templates) for device in adopted)
        for device in self.engine.devices_of(user):
            device.watch()
