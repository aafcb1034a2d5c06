"""One device: its record, its windows, and its moves through the state table."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from stillyou.decision import evidence
from stillyou.decision.policy import THRESHOLDS, Policy
from stillyou.decision.profiles import User
from stillyou.decision.records import DeviceRecord, OpenChallenge, Template, new_id
from stillyou.decision.states import TRANSITIONS, Trigger
from stillyou.decision.windows import BLOCK, Recent, Window
from stillyou.messages.events import Challenge, DeviceState, Event, EventType, moment, moment_if_any
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.signal import Cutter, Signal

TIMELINE = 240  # trust values kept for the console


@dataclass
class Journal:
    """What has happened since the engine's caller last looked."""

    events: list[Event] = field(default_factory=list)
    urgent: set["Device"] = field(default_factory=set)  # to be saved before anything is told
    touched: dict["Device", None] = field(default_factory=dict)  # to be saved in time, longest waiting first
    waiting: set["Device"] = field(default_factory=set)  # those with a deadline


class Device:
    def __init__(self, record: DeviceRecord, user: User, policy: Policy, journal: Journal) -> None:
        self.record, self.user, self.policy, self.journal = record, user, policy, journal
        self.cutters: dict[str, Cutter] = {}
        self.windows: dict[tuple[str, str], Window] = {}  # by model id and context
        self.recent = Recent()
        self.timeline = array("d")  # time, doubt, time, doubt, ...
        self.tally: Counter[str] = Counter()  # unsaved counts of keys, motion and alarms
        self.templates_changed = False
        self.adopt(record)

    def adopt(self, record: DeviceRecord) -> None:
        """Take over a record that was written elsewhere."""
        if record.slate != self.record.slate:
            self._wipe_windows()
            self.note_doubt(max(record.verified_at or 0.0, self.record.last_seen or 0.0), 0.0)
        record.position = max(record.position, self.record.position)
        self.record = record
        if self.deadline is not None:
            self.journal.waiting.add(self)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def templates(self) -> list[Template]:
        """The ones that this device writes."""
        return self.user.templates.setdefault(self.name, [])

    @property
    def only_alerts(self) -> bool:
        return self.record.kind == "phone" or self.record.app_only

    @property
    def enforce(self) -> bool:
        return not (self.policy.monitor or self.record.monitor or self.only_alerts)

    @property
    def threshold(self) -> float:
        return THRESHOLDS[self.policy.sensitivity]

    @property
    def trust(self) -> float:
        return evidence.trust(evidence.fuse(self.record.doubts), self.threshold)

    @property
    def deadline(self) -> float | None:
        return self.record.challenge.expires if self.record.challenge else self.record.paused_until

    @property
    def challenge(self) -> Challenge | None:
        if not (challenge := self.record.challenge):
            return None
        user = self.user.record
        methods: list[str] = [method for method in ("pin", "signature") if method in user.methods]
        if self.record.state == "locked" or user.failures >= self.policy.max_failures:
            methods = []
        elif challenge.signed:
            methods = ["grip"]
        system = ["system"] if self.record.kind == "agent" else []
        return Challenge(challenge.id, (*methods, *system), moment_if_any(challenge.expires))

    def state(self) -> DeviceState:
        record = self.record
        return DeviceState(
            state=record.state,
            trust=self.trust,
            progress=1.0 if self.user.enrolled else round(max(map(self._progress, self.templates), default=0.0), 3),
            last_evidence=moment_if_any(record.last_evidence),
            verified_at=moment_if_any(record.verified_at),
            models=tuple(signal.model.id for signal in self.user.wanted("keys")),
            challenge=self.challenge,
            enforce=self.enforce,
            seq=record.seq,
            unscorable=record.unscorable,
            paused_until=moment_if_any(record.paused_until),
        )

    def _progress(self, draft: Template) -> float:
        """With the hops that wait to be learned as a block."""
        window = self.windows.get((draft.model, draft.context))
        waiting = float(window.last(window.unlearned).weights.sum()) if window and window.unlearned else 0.0
        return min(1.0, (draft.weight + waiting) / draft.needs)

    def window(self, signal: Signal, context: str) -> Window:
        key = signal.model.id, context
        if key not in self.windows:
            self.windows[key] = Window(signal.width)
        return self.windows[key]

    def note_doubt(self, now: float, doubt: float) -> None:
        self.timeline.extend((now, doubt))
        if len(self.timeline) > 2 * TIMELINE:
            del self.timeline[:TIMELINE]

    def trust_over_time(self) -> list[tuple[float, float]]:
        moments = zip(self.timeline[::2], self.timeline[1::2], strict=True)
        return [(time, evidence.trust(doubt, self.threshold)) for time, doubt in moments]

    def clean_slate(self, now: float) -> None:
        """Drop all doubt, and the input that it rested on."""
        record = self.record
        record.slate += 1
        record.doubts, record.machine_keys, record.lesson = {}, (0.0, now), None
        self._wipe_windows()
        self.note_doubt(now, 0.0)

    def _wipe_windows(self) -> None:
        for window in self.windows.values():
            window.wipe()
        for cutter in self.cutters.values():
            cutter.drop()

    def allow(self, trigger: Trigger) -> None:
        if (self.record.state, trigger) not in TRANSITIONS:
            raise BadMessage("wrong_state", f"cannot {trigger} while the device is {self.record.state}")

    def move(self, trigger: Trigger, now: float, reason: str, detail: str, **extras: Any) -> None:
        """Take one step of the state table, and tell of it."""
        record = self.record
        state, event = TRANSITIONS[record.state, trigger]
        record.state = state or record.before_pause
        if record.state == "challenged":
            record.challenge = OpenChallenge(new_id(), now + self.policy.answer_within)
        else:
            record.challenge = OpenChallenge(new_id(), None) if record.state == "locked" else None
        if record.state != "paused":
            record.paused_until = None
        self.adopt(record)
        self.journal.urgent.add(self)
        if event:
            self.emit(event, now, reason, detail, **extras)

    def emit(self, event: EventType, now: float, reason: str, detail: str, **extras: Any) -> None:
        record = self.record
        record.seq += 1
        self.journal.urgent.add(self)
        self.journal.events.append(
            Event(
                id=f"{record.uid}-{record.seq}",
                seq=record.seq,
                time=moment(now),
                type=event,
                device=record.name,
                user=record.user,
                reason=reason,
                detail=detail,
                trust=self.trust,
                enforce=self.enforce,
                challenge=self.challenge if event in ("reauth", "lock") else None,
                **extras,
            )
        )

    def suspect(self, now: float, cause: str, window: Window | None = None, **extras: Any) -> None:
        """Raise an alarm. Nothing more is learned until the owner is verified."""
        self.record.lesson = None
        self.tally["alarms"] += 1
        for other in self.windows.values():
            other.rejected = other.last(BLOCK) if other is window else None
        self.move("suspect", now, *evidence.REASONS[cause], **extras)

    def condemn(self, now: float, reason: str, detail: str) -> None:
        """Lock. Where nothing is enforced the alarm ends here; a phone, which cannot answer, only alerts."""
        if not self.only_alerts:
            self.move("condemn", now, reason, detail)
        if not self.enforce:
            self.clean_slate(now)
            self.move("dismiss", now, "not_enforced", "the alarm ended by itself, as nothing is enforced here")

    def run_deadline(self, now: float) -> None:
        if (deadline := self.deadline) is None:
            self.journal.waiting.discard(self)
        elif now >= deadline and self.record.state == "challenged":
            self.condemn(now, "no_answer", "the challenge was not answered in time")
        elif now >= deadline:
            self.move("resume", now, "pause_ended", "the pause has run out")
