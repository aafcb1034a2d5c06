"""What an operator can do. It goes through the store alone, so it works whether or not a daemon is running."""

import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stillyou.decision import authority, learning
from stillyou.decision.device import Device
from stillyou.decision.engine import Engine, check_names
from stillyou.decision.profiles import User
from stillyou.decision.records import DeviceKind
from stillyou.messages.events import Event
from stillyou.messages.wire import BadMessage
from stillyou.service import clock
from stillyou.service.config import Config
from stillyou.service.errors import NotFound, Problem
from stillyou.service.mqtt import accounts
from stillyou.service.store import lookup, registry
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
        return UnitOfWork(self.database, Engine(self.config.policy, self.models), announce=True)

    def add(
        self, names: Sequence[str], user: str | None = None, kind: DeviceKind = "generic", monitor: bool = False
    ) -> list[Registration]:
        """Register devices, all or none. Their passwords are shown here once, and never stored."""
        check_names(*names, *([] if user is None else [user]))
        if len(set(names)) < len(names):
            raise BadMessage("bad_name", "a name is given twice")
        for _ in range(TRIES):
            work, passwords = self.unit_of_work(), {}
            for name in names:
                work.device(name)
                work.user(user or name)
                device = work.engine.add_device(name, user=user, kind=kind, monitor=monitor)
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
            registry.erase_devices(self.database, list(passwords))
            raise Problem(f"nothing was added: {error}") from None

    def _update_accounts(self, granted: dict[str, str], revoked: Sequence[str]) -> None:
        accounts.grant(self.config.broker, granted)
        accounts.revoke(self.config.broker, revoked)
        if self.config.cluster:
            from stillyou.service.cluster import accounts as on_nats

            on_nats.update(self.config.cluster, self.config.broker, granted, revoked)

    def clear(self, name: str, *, learn: bool = True, method: str = "operator", by: str = "operator") -> list[Event]:
        """Vouch that the owner is at the device, which ends a challenge, a lock or a pause."""

        def vouch(device: Device) -> None:
            if device.record.state == "paused":
                authority.pause(device, clock.now(), 0, by)
            authority.verify(device, clock.now(), method, by, learn)

        return self.change_device(name, vouch)

    def pause(self, name: str, seconds: float, by: str = "operator") -> list[Event]:
        return self.change_device(name, lambda device: authority.pause(device, clock.now(), seconds, by))

    def renew(self, names: Sequence[str]) -> list[Registration]:
        """Give devices new passwords, here and on the broker. Their profiles stay."""
        work = self.unit_of_work()
        logins = [Registration(name, find_device(work, name).record.user, secrets.token_hex(20)) for name in names]
        try:
            self._update_accounts({login.device: login.password for login in logins}, ())
        except (ConnectionError, ValueError) as error:
            raise Problem(f"the passwords could not be changed on the broker: {error}") from None
        registry.set_passwords(self.database, {login.device: login.password for login in logins})
        return logins

    def set_monitor(self, name: str, monitor: bool) -> None:
        self.change_device(name, lambda device: setattr(device.record, "monitor", monitor))

    def forget_template(self, name: str, template_id: str) -> None:
        def forget(device: Device) -> None:
            if all(template.id != template_id for template in device.templates):
                raise NotFound(f"the device {name} has no such template")
            learning.remove(device, template_id)

        self.change_device(name, forget)

    def reset(self, user: str, first_device: str | None = None, by: str = "operator") -> list[Event]:
        """Forget a profile. It is enrolled anew on `first_device`, or else the user's oldest."""

        def reset(owner: User, its: list[Device]) -> None:
            if first_device and first_device not in owner.templates:
                raise NotFound(f"the user {user} has no device {first_device}")
            owner.record.founder, owner.record.failures = first_device or its[0].name, 0
            for device in its:
                authority.reset(device, clock.now(), by)

        return self.change_user(user, reset)

    def set_subject(self, user: str, subject: str | None) -> None:
        self.change_user(user, lambda owner, _: setattr(owner.record, "subject", subject))

    def set_method(self, user: str, method: str, credential: bytes | None) -> None:
        """Set, replace or remove a way to answer challenges."""

        def put(owner: User, _: list[Device]) -> None:
            owner.record.methods.pop(method, None)
            owner.record.failures = 0
            if credential:
                owner.record.methods[method] = credential

        self.change_user(user, put)

    def erase(self, names: Sequence[str], *, skip_broker: bool = False) -> None:
        """Leave nothing of these devices, here or on the broker. A user goes with their last device."""
        known = lookup.owners(self.database)
        if unknown := [name for name in names if name not in known]:
            raise NotFound(f"there is no device {unknown[0]!r}")
        try:
            self._update_accounts({}, () if skip_broker else names)
        except (ConnectionError, ValueError) as error:
            raise Problem(f"nothing was erased, since the broker could not be cleared: {error}") from None
        registry.erase_devices(self.database, names)

    def change_device(self, name: str, change: Callable[[Device], None]) -> list[Event]:
        def attempt(work: UnitOfWork) -> list[Device]:
            change(device := find_device(work, name))
            return [device]

        return self._commit(attempt)

    def change_user(self, name: str, change: Callable[[User, list[Device]], None]) -> list[Event]:
        def attempt(work: UnitOfWork) -> list[Device]:
            user = find_user(work, name)
            its = [find_device(work, device) for device in user.templates]
            change(user, its)
            user.changed = True
            return its

        return self._commit(attempt)

    def _commit(self, attempt: Callable[[UnitOfWork], list[Device]]) -> list[Event]:
        """Make a change to fresh copies, and again if the daemon wrote in between."""
        for _ in range(TRIES):
            work = self.unit_of_work()
            if news := work.commit(attempt(work), whole=True):
                return news.events
        raise Problem("the device kept changing; try again")


def find_device(work: UnitOfWork, name: str) -> Device:
    if device := work.device(name):
        return device
    raise NotFound(f"there is no device {name!r}")


def find_user(work: UnitOfWork, name: str) -> User:
    if user := work.user(name):
        return user
    raise NotFound(f"there is no user {name!r}")
