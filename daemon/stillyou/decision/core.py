"""The engine in steps, for a caller that batches many devices and keeps them in a store."""

from collections.abc import Generator, Iterable
from typing import get_args

from msgspec.structs import replace
from threadpoolctl import ThreadpoolController

from stillyou.decision import answers, authority, batch, intake, judging, offline, unjudged
from stillyou.decision.batch import Heard
from stillyou.decision.device import Device
from stillyou.decision.journal import Journal
from stillyou.decision.models import Models
from stillyou.decision.policy import Policy
from stillyou.decision.profiles import User
from stillyou.decision.records import DeviceKind, DeviceRecord, UserRecord
from stillyou.messages.check_in import CheckIn
from stillyou.messages.control import Answer, Claim, Pause, Status, Teach
from stillyou.messages.events import Event, State
from stillyou.messages.wire import MAX_PHOTO_BYTES, BadMessage, Payload, as_bytes, decode
from stillyou.verifiers.signals import SIGNAL_OF

KINDS = (*SIGNAL_OF, "answer", "claim", "teach", "status", "pause", "check-in")  # of `in/<kind>`

# The engine's matrices are small: more threads would only spin, at several times the cost.
_BLAS = ThreadpoolController().select(user_api="blas")


class Core:
    """`receive` any number of messages, then `decide`, then read the `journal`. No I/O and no clock."""

    def __init__(self, policy: Policy | None = None, models: Models | None = None) -> None:
        self.policy, self.models = policy or Policy(), models or Models()
        self.users: dict[str, User] = {}
        self.devices: dict[str, Device] = {}
        self.journal = Journal()
        self._heard: dict[Device, list[Heard]] = {}
        self._failed: list[Heard] = []

    def add_device(
        self, name: str, *, user: str | None = None, kind: DeviceKind = "generic", monitor: bool = False
    ) -> Device:
        """Register a device. A user's first one may enrol them; later ones are judged from their first input."""
        user = user or name
        if kind not in get_args(DeviceKind):
            raise ValueError(f"kind must be one of {', '.join(get_args(DeviceKind))}")
        if name in self.devices:
            raise BadMessage("exists", f"the device {name} exists already")
        if user not in self.users:
            self.users[user] = User(UserRecord(name=user), {}, self.models)
        owner = self.users[user]
        bequest, owner.record.bequest = () if owner.enrolled else owner.record.bequest, []
        owner.set_templates({**owner.templates, name: [replace(template, device=name) for template in bequest]})
        if owner.record.founder is None and not owner.enrolled:
            owner.record.founder = name
        state: State = "trusted" if owner.enrolled else "enrolling"
        return self.admit(DeviceRecord(name=name, user=user, kind=kind, monitor=monitor, state=state))

    def admit(self, record: DeviceRecord) -> Device:
        """Hold a device whose user is already held."""
        device = self.devices[record.name] = Device(record, self.users[record.user], self.policy, self.journal)
        return device

    def release(self, device: Device) -> None:
        """Forget a device and all that is pending of it. Its user follows their last device."""
        journal = self.journal
        del self.devices[device.name]
        journal.events[:] = [event for event in journal.events if event.device != device.name]
        journal.urgent.discard(device)
        journal.waiting.discard(device)
        journal.touched.pop(device, None)
        self._heard.pop(device, None)
        if not self.devices_of(device.user):
            del self.users[device.record.user]

    def devices_of(self, user: User) -> list[Device]:
        """Those that are held, the oldest first."""
        return [self.devices[name] for name in user.templates if name in self.devices]

    def set_policy(self, policy: Policy) -> None:
        self.policy = policy
        for device in self.devices.values():
            device.site_policy, self.journal.touched[device] = policy, None
            device.watch()

    def receive(self, device: Device, kind: str, payload: Payload, now: float) -> answers.Attempt | None:
        """Prepare a message for `decide`. An answer comes back, to be checked and then settled."""
        attempt = None
        if signal := SIGNAL_OF.get(kind):
            try:
                hops = intake.hops_of(device, kind, as_bytes(payload), now)
            except BadMessage:
                unjudged.count_refusal(device, signal, now)
                raise
            if hops:
                self._heard.setdefault(device, []).extend(Heard(device, signal, hop, now) for hop in hops)
        else:
            attempt = self._control(device, kind, payload, now)
        device.record.last_seen = now
        self.journal.touched[device] = None
        return attempt

    def decide(self, most: int | None = None) -> list[Heard]:
        """Embed and judge what has been received: all, or at `most` so many hops of each device.

        Returns the hops that an error kept from being scored.
        """
        failed, self._failed = self._failed, []
        return failed + [item for item in self.steps(most) if item.error]

    def hops_waiting(self, device: Device | None = None) -> int:
        """Those of one device, or of all, that have been received and not yet judged."""
        return len(self._heard.get(device, ())) if device else sum(map(len, self._heard.values()))

    def steps(self, most: int | None = None) -> Generator[Heard, None, None]:
        """`decide` a hop at a time, for a caller that responds to each. Yields a hop once it has had its effect."""
        if not (lanes := [its[:most] for its in self._heard.values()]):
            return
        self._heard = {device: its[most:] for device, its in self._heard.items() if most and len(its) > most}
        with _BLAS.limit(limits=1):
            batch.embed([item for lane in lanes for item in lane])
            for item in batch.judged(lanes):
                device, was_enrolled = item.device, item.device.user.enrolled
                try:
                    judging.act(item)
                except Exception as error:  # one device's must cost no other its turn
                    item.error = error
                if item.error:
                    unjudged.count(item, "scoring_failed")
                if device.user.enrolled and not was_enrolled:  # the profile guards the user's other devices too
                    for other in self.devices_of(device.user):
                        if other.record.state == "enrolling":
                            other.catch_up(item.now)
                yield item

    def run_deadlines(self, now: float) -> None:
        for device in list(self.journal.waiting):
            device.catch_up(now)

    def extend_challenges(self, now: float, devices: Iterable[Device] | None = None) -> None:
        """After an outage, give each open challenge its full time again."""
        for device in self.journal.waiting if devices is None else devices:
            if (challenge := device.record.challenge) and challenge.expires is not None:
                challenge.expires = now + device.policy.answer_within
                self.journal.urgent.add(device)

    def shift_deadlines(self, step: float) -> None:
        """The caller's clock has jumped ahead. Challenges and pauses keep the time that they had left."""
        for device in self.journal.waiting:
            if (challenge := device.record.challenge) and challenge.expires is not None:
                challenge.expires += step
            if device.record.paused_until is not None:
                device.record.paused_until += step
            self.journal.urgent.add(device)

    def take_events(self) -> list[Event]:
        events, self.journal.events = self.journal.events, []
        return events

    def _control(self, device: Device, kind: str, payload: Payload, now: float) -> answers.Attempt | None:
        if kind not in KINDS:
            raise BadMessage("unknown_topic", f"messages go to in/{', in/'.join(KINDS)}")
        if device in self._heard:
            self._failed = self.decide()  # what the device sent earlier comes first
        device.catch_up(now)
        if kind == "answer":
            return answers.begin(device, _read_answer(as_bytes(payload)), now)
        if kind == "status":
            intake.note_status(device, decode(payload, Status), now)
        elif kind == "check-in":
            self.journal.confirmations[device.name] = offline.check_in(device, decode(payload, CheckIn), now)
        elif kind == "claim":
            claim = decode(payload, Claim)
            authority.require_fresh_proof(device, now, kind)
            authority.claim(device, now, claim.mine, "owner", claim.alarm)
        elif kind == "teach":
            decode(payload, Teach)
            authority.require_fresh_proof(device, now, kind)
            authority.teach(device, now, "owner")
        else:
            if seconds := decode(payload, Pause).seconds:
                authority.require_fresh_proof(device, now, kind)
            authority.pause(device, now, seconds, "owner", device.policy.max_owner_pause)
        return None


def _read_answer(data: bytes) -> Answer:
    answer = decode(data, Answer, MAX_PHOTO_BYTES)
    return answer if answer.method == "grip" else decode(data, Answer)
