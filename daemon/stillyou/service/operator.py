"""What an operator can do. It goes through the store alone, so it works whether or not a daemon is running."""

import secrets
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from stillyou.decision import authority, users
from stillyou.decision.core import Core
from stillyou.decision.device import Device
from stillyou.decision.profiles import User
from stillyou.decision.records import DeviceKind
from stillyou.messages.events import Event
from stillyou.messages.names import HOST_NAME, NAME, check_names, names_for
from stillyou.messages.wire import BadMessage
from stillyou.service import clock
from stillyou.service.config import Config
from stillyou.service.errors import NotFound, Problem
from stillyou.service.mqtt import accounts
from stillyou.service.scoring.vouching import Vouching
from stillyou.service.store import erasure, lookup, registry, traces
from stillyou.service.store.unit_of_work import UnitOfWork, open_store

TRIES = 10


class Registration(NamedTuple):
    device: str
    user: str
    password: str


class Operator:
    """Each call reads afresh, so one may be kept, and used from any thread."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.database, self.models = open_store(config)

    def unit_of_work(self) -> UnitOfWork:
        return UnitOfWork(self.database, Core(self.config.policy, self.models))

    def now(self) -> float:
        """The daemon's time, if one runs, since it is the daemon that lets deadlines run out."""
        return clock.of_daemon(self.config.state_dir)

    def add(
        self,
        labels: Sequence[str],
        user: str | None = None,
        kind: DeviceKind = "generic",
        monitor: bool = False,
        prepare: Callable[[Device], None] = lambda _: None,
    ) -> list[Registration]:
        """Register devices, all or none. Their passwords are shown here once, and never stored."""
        names = [
            next(names_for(label)) if HOST_NAME.fullmatch(label) and not NAME.fullmatch(label) else label
            for label in labels
        ]
        check_names(*names, *([] if user is None else [user]))
        if len(set(names)) < len(names):
            raise BadMessage("bad_name", "a name is given twice")
        for _ in range(TRIES):
            work, passwords = self.unit_of_work(), dict[Device, str]()
            for name, label in zip(names, labels, strict=True):
                work.device(name)
                work.user(user or name)
                device = work.core.add_device(name, user=user, kind=kind, monitor=monitor)
                device.record.label = None if label == name else label
                prepare(device)
                passwords[device] = secrets.token_hex(20)
            if work.register(passwords):
                self._grant({device.name: password for device, password in passwords.items()})
                return [
                    Registration(device.name, device.record.user, password) for device, password in passwords.items()
                ]
        raise Problem("the registry kept changing; try again")

    def _grant(self, passwords: dict[str, str]) -> None:
        try:
            self._update_accounts(passwords, ())
        except (ConnectionError, ValueError) as error:
            erasure.erase(self.database, self.config.state_dir, passwords, (), undoing=True)
            raise Problem(f"nothing was added: {error}") from None

    def _update_accounts(self, granted: dict[str, str], revoked: Sequence[str], *, renew: bool = False) -> None:
        accounts.grant(self.config.broker, granted, renew=renew)
        accounts.revoke(self.config.broker, revoked)
        if self.config.cluster:
            from stillyou.service.cluster import accounts as on_nats

            on_nats.update(self.config.cluster, self.config.broker, granted, revoked)

    def clear(self, name: str, *, learn: bool = False, by: str = "operator") -> list[Event]:
        """Vouch that the owner is at the device, which ends an alarm or a pause. `learn` claims the rejected input."""
        word = Vouching("operator", by, learn=learn)
        return self.change_device(name, lambda device: word.apply(device, self.now()))

    def claim(self, name: str, mine: bool, alarm: int | None = None, by: str = "operator") -> None:
        self.change_device(name, lambda device: authority.claim(device, self.now(), mine, by, alarm))

    def teach(self, name: str, by: str = "operator") -> None:
        self.change_device(name, lambda device: authority.teach(device, self.now(), by))

    def pause(self, name: str, seconds: float, by: str = "operator") -> list[Event]:
        return self.change_device(name, lambda device: authority.pause(device, self.now(), seconds, by))

    def renew(self, names: Sequence[str]) -> list[Registration]:
        """Give devices new passwords, here and on the broker. Their profiles stay."""
        work = self.unit_of_work()
        logins = [Registration(name, find_device(work, name).record.user, secrets.token_hex(20)) for name in names]
        try:
            self._update_accounts({login.device: login.password for login in logins}, (), renew=True)
        except (ConnectionError, ValueError) as error:
            raise Problem(f"the passwords could not be changed on the broker: {error}") from None
        registry.set_passwords(self.database, {login.device: login.password for login in logins})
        return logins

    def make_guard(self, name: str) -> None:
        """Let an agent fetch its profile. Renew its password too, which its user could read."""

        def promote(device: Device) -> None:
            if not device.record.sees_logins:
                raise Problem(f"{name} is a {device.record.kind} device; only an agent can become a guard")
            device.record.kind = "guard"

        self.change_device(name, promote)

    def set_monitor(self, name: str, monitor: bool) -> None:
        self.change_device(name, lambda device: authority.set_monitor(device, self.now(), monitor))

    def forget_template(self, name: str, template_id: str) -> None:
        self.change_device(name, lambda device: authority.forget(device, template_id))

    def reset(self, user: str, first_device: str | None = None, by: str = "operator") -> list[Event]:
        """Forget a profile. It is enrolled anew on `first_device`, or else the user's oldest."""

        def reset(owner: User, its: list[Device]) -> None:
            if first_device and first_device not in owner.templates:
                raise NotFound(f"the user {user} has no device {first_device}")
            users.reset(owner, its, self.now(), by, first_device)

        return self.change_user(user, reset)

    def set_subject(self, user: str, subject: str | None) -> None:
        self.change_user(user, lambda owner, _: setattr(owner.record, "subject", subject))

    def set_method(self, user: str, method: str, credential: bytes | None) -> None:
        """Set, replace or remove a way to answer challenges."""
        self.change_user(user, lambda owner, _: users.set_method(owner, method, credential))

    def erase(self, names: Sequence[str], *, skip_broker: bool = False, users_too: bool = False) -> erasure.Erased:
        """Leave nothing of these devices, here or on the broker. With `users_too`, nor of users who have no other."""
        known = lookup.owners(self.database)
        if unknown := [name for name in names if name not in known]:
            return self._finish_erasure(f"there is no device {unknown[0]!r}", retried=len(unknown) == len(names))
        erased = set(names)
        leavers = {known[name] for name in names} - {user for name, user in known.items() if name not in erased}
        return self._erase(names, leavers if users_too else (), skip_broker)

    def erase_user(self, name: str, *, skip_broker: bool = False) -> erasure.Erased:
        if not lookup.has_user(self.database, name):
            return self._finish_erasure(f"there is no user {name!r}", retried=True)
        theirs = [device for device, user in lookup.owners(self.database).items() if user == name]
        return self._erase(theirs, [name], skip_broker)

    def _erase(self, devices: Sequence[str], users: Collection[str], skip_broker: bool) -> erasure.Erased:
        try:
            self._update_accounts({}, () if skip_broker else devices)
        except (ConnectionError, ValueError) as error:
            raise Problem(f"nothing was erased, since the broker could not be cleared: {error}") from None
        return erasure.erase(self.database, self.config.state_dir, devices, users)

    def _finish_erasure(self, absence: str, *, retried: bool) -> erasure.Erased:
        """An erasure that was killed has deleted the rows, but may have left their traces in the files."""
        if not (retried and traces.remove(self.database)):
            raise NotFound(absence)
        return erasure.Erased([], {}, [])

    def change_device(self, name: str, change: Callable[[Device], object]) -> list[Event]:
        def attempt(work: UnitOfWork) -> list[Device]:
            change(device := find_device(work, name))
            return [device]

        return self._commit(attempt)

    def change_user(self, name: str, change: Callable[[User, list[Device]], None]) -> list[Event]:
        def attempt(work: UnitOfWork) -> list[Device]:
            user = find_user(work, name)
            its = [find_device(work, device) for device in user.templates]
            change(user, its)
            return its

        return self._commit(attempt)

    def _commit(self, attempt: Callable[[UnitOfWork], list[Device]]) -> list[Event]:
        """Make a change to fresh copies, and again if the daemon wrote in between."""
        for _ in range(TRIES):
            work = self.unit_of_work()
            if (events := work.commit(attempt(work))) is not None:
                return events
        raise Problem("the device kept changing; try again")


def find_device(work: UnitOfWork, name: str) -> Device:
    if device := work.device(name):
        return device
    raise NotFound(f"there is no device {name!r}")


def find_user(work: UnitOfWork, name: str) -> User:
    if user := work.user(name):
        return user
    raise NotFound(f"there is no user {name!r}")
