"""The one engine behind the daemon, `replay`, `evaluate` and the library."""

import re
from collections.abc import Iterable
from typing import get_args

from threadpoolctl import ThreadpoolController

from stillyou.decision import answers, authority, intake, judging, learning
from stillyou.decision.device import Device, Journal
from stillyou.decision.models import Models
from stillyou.decision.policy import Policy
from stillyou.decision.profiles import User
from stillyou.decision.records import DeviceKind, DeviceRecord, UserRecord
from stillyou.messages.control import Answer, Pause, Status
from stillyou.messages.events import DeviceState, Event, State
from stillyou.messages.wire import MAX_PHOTO_BYTES, BadMessage, Payload, as_bytes, decode
from stillyou.verifiers.method import method as answer_method

NAME = re.compile(r"[a-z0-9_-]{1,64}")
KINDS = (*intake.INPUTS, "answer", "status", "pause")

# The engine's matrices are small: more threads would only spin, at several times the cost.
_BLAS = ThreadpoolController().select(user_api="blas")


def check_names(*names: str) -> None:
    """Names must be fit for topics."""
    for name in names:
        if not NAME.fullmatch(name):
            raise BadMessage(
                "bad_name", f"{name[:70]!r} is no name: use 1 to 64 of the characters a-z, 0-9, '_' and '-'"
            )


class Engine:
    """Payloads and the time go in; events come out. `now` is in Unix seconds, and should only move forward."""

    def __init__(self, policy: Policy | None = None, models: Models | None = None) -> None:
        self.policy, self.models = policy or Policy(), models or Models()
        self.users: dict[str, User] = {}
        self.devices: dict[str, Device] = {}
        self.journal = Journal()
        self._ready: list[judging.Ready] = []

    def feed(self, device: str, kind: str, payload: Payload, *, now: float) -> list[Event]:
        """Take the payload of the topic `in/<kind>`. A bad one raises `BadMessage`."""
        target = self._device(device, now)
        if attempt := self.receive(target, kind, payload, now):
            others = (user.record.methods for user in self.users.values() if user is not target.user)
            outcome = attempt.check([methods["grip"] for methods in others if "grip" in methods])
            if (refusal := answers.settle(target, attempt, outcome, now)) and refusal is outcome:
                raise refusal  # an unusable sample; one that merely fails raises nothing
        self.decide()
        return self.take_events()

    def tick(self, *, now: float) -> list[Event]:
        """Run every device's deadlines."""
        self.run_deadlines(now)
        return self.take_events()

    def reauthenticated(self, device: str, *, now: float, learn: bool = True) -> list[Event]:
        """The owner was verified just now. With `learn`, what they do next may be added to their profile."""
        authority.verify(self._device(device, now), now, "login", "application", learn)
        return self.take_events()

    def pause(self, device: str, seconds: float, *, now: float) -> list[Event]:
        """Neither score nor learn for a time; zero seconds ends a pause."""
        if not 0 <= seconds <= 1e9:
            raise ValueError("seconds must be between 0 and 1e9")
        authority.pause(self._device(device, now), now, seconds, "application")
        return self.take_events()

    def reset(self, user: str, *, now: float) -> list[Event]:
        """Forget a user's profile, and enrol them anew on their first device."""
        for name in self.users[user].templates:
            authority.reset(self.devices[name], now, "application")
        return self.take_events()

    def set_method(self, user: str, method: str, samples: list[dict[str, object]]) -> None:
        """Set up or replace a user's "pin", "signature" or "grip". The caller answers for who made the samples."""
        self.users[user].record.methods[method] = answer_method(method).set_up(samples)

    def state(self, device: str) -> DeviceState:
        return self.devices[device].state()

    def add_device(
        self, name: str, *, user: str | None = None, kind: DeviceKind = "generic", monitor: bool = False
    ) -> Device:
        """Register a device. A user's first one may enrol them; later ones are judged from their first key."""
        user = user or name
        if kind not in get_args(DeviceKind):
            raise ValueError(f"kind must be one of {', '.join(get_args(DeviceKind))}")
        if name in self.devices:
            raise BadMessage("exists", f"the device {name} exists already")
        if user not in self.users:
            self.users[user] = User(UserRecord(name=user), {}, self.models)
        owner = self.users[user]
        if owner.record.founder is None and not owner.enrolled:
            owner.record.founder, owner.changed = name, True
        owner.templates[name] = []
        state: State = "trusted" if owner.enrolled else "enrolling"
        return self.admit(DeviceRecord(name=name, user=user, kind=kind, monitor=monitor, state=state))

    def _device(self, name: str, now: float) -> Device:
        if not 0 <= now < 1e11:
            raise ValueError("now must be in Unix seconds")
        return self.devices.get(name) or self.add_device(name)

    # The steps of `feed`, for a caller that batches many devices and keeps them in a store.

    def admit(self, record: DeviceRecord) -> Device:
        """Hold a device whose user is already held."""
        device = self.devices[record.name] = Device(record, self.users[record.user], self.policy, self.journal)
        return device

    def receive(self, device: Device, kind: str, payload: Payload, now: float) -> answers.Attempt | None:
        """Prepare a message for `decide`. An answer comes back, to be checked and then settled."""
        attempt = None
        if kind in intake.INPUTS:
            self._prepare(device, kind, as_bytes(payload), now)
        else:
            attempt = self._control(device, kind, payload, now)
        device.record.last_seen = now
        self.journal.touched[device] = None
        return attempt

    def decide(self) -> None:
        """Embed and judge all that has been prepared."""
        if ready := self._ready:
            self._ready = []
            with _BLAS.limit(limits=1):
                judging.embed(ready)
                judging.decide(ready)

    def run_deadlines(self, now: float) -> None:
        for device in list(self.journal.waiting):
            device.run_deadline(now)

    def extend_challenges(self, now: float, devices: Iterable[Device] | None = None) -> None:
        """After an outage, give each open challenge its full time again, once."""
        for device in self.journal.waiting if devices is None else devices:
            challenge = device.record.challenge
            if challenge and challenge.expires is not None and not challenge.extended:
                challenge.expires, challenge.extended = now + self.policy.answer_within, True
                self.journal.urgent.add(device)

    def hold_untold_challenges(self, now: float) -> None:
        """A challenge's time does not run while it cannot be saved, since its owner has not heard of it."""
        for event in self.journal.events:
            challenge = self.devices[event.device].record.challenge
            if event.type == "reauth" and challenge and challenge.expires is not None:
                challenge.expires = now + self.policy.answer_within

    def take_events(self) -> list[Event]:
        events, self.journal.events = self.journal.events, []
        return events

    def _prepare(self, device: Device, kind: str, data: bytes, now: float) -> None:
        signal, shape = intake.INPUTS[kind]
        message = decode(data, shape)
        record = device.record
        if record.state != "trusted":
            device.run_deadline(now)
        if data in device.recent:
            return
        if record.state not in ("locked", "paused"):
            for hop in intake.cut(device, signal, message):
                self._ready.append(judging.Ready(device, signal, hop, now))
        device.recent.add(data)
        record.app_only = (
            kind == "sensor-logger" and record.kind == "generic" and (record.app_only or not record.last_seen)
        )
        record.online = True
        if record.lesson:
            learning.notice_input(device, record.lesson, signal, now)

    def _control(self, device: Device, kind: str, payload: Payload, now: float) -> answers.Attempt | None:
        if kind not in KINDS:
            raise BadMessage("unknown_topic", f"messages go to in/{', in/'.join(KINDS)}")
        if any(item.device is device for item in self._ready):
            self.decide()  # what the device sent earlier comes first
        device.run_deadline(now)
        if kind == "answer":
            return answers.begin(device, _read_answer(as_bytes(payload)), now)
        if kind == "status":
            intake.note_status(device, decode(payload, Status), now)
        else:
            authority.pause_for_owner(device, now, decode(payload, Pause).seconds)
        return None


def _read_answer(data: bytes) -> Answer:
    answer = decode(data, Answer, MAX_PHOTO_BYTES)
    return answer if answer.method == "grip" else decode(data, Answer)
