"""When a profile may learn, and from what. No input teaches it on its own authority but the first."""

import numpy as np

from stillyou.decision.device import Device
from stillyou.decision.evidence import CALM
from stillyou.decision.models import SIGNALS
from stillyou.decision.records import Exercise, Lesson, Template, pack, unpack
from stillyou.decision.windows import BLOCK, Window, padded
from stillyou.verifiers.signal import WINDOW, Hop, Signal, Span

START_WITHIN = 60.0  # seconds from a verification to the input that it vouches for
FIRST_HOP_WITHIN = 90.0
BREAK = 25.0  # in typing, after which someone else may be at the keyboard
ENDING_PAUSE = 180.0
LONGEST_LESSON = 1800.0
PROBATION = 7 * 86_400.0  # until an unconfirmed template lapses
# The doubt under which unvouched input is added to a template. A look-alike's typing often stays under CALM
# for a few hops, and each one that is learned would make the next look better.
LEARNABLE = {"keys": 0.4, "motion": CALM}
MAX_TEMPLATES = 4  # for one device and context


def open_lesson(device: Device, by: str, now: float) -> None:
    device.record.lesson = Lesson(by, now, dict.fromkeys(SIGNALS, now + START_WITHIN))


def notice_input(device: Device, lesson: Lesson, signal: str, now: float) -> None:
    """Input that starts in time may take a little longer to fill a hop. A lesson that has run out is closed."""
    if signal == "keys" and lesson.verified:
        _notice_typing(device, lesson, now)
    if now <= lesson.closes[signal]:
        lesson.closes[signal] = max(lesson.closes[signal], lesson.opened + FIRST_HOP_WITHIN)
    elif now > max(lesson.closes.values()):
        for exercise in lesson.exercises.values():
            _conclude(device, lesson, exercise)
        device.record.lesson = None


def _notice_typing(device: Device, lesson: Lesson, now: float) -> None:
    """An owner who logs in, types a line and leaves must not vouch for the next person."""
    typed, lesson.typed = lesson.typed, now
    if typed is not None and now - typed > BREAK:
        typing = [exercise for exercise in lesson.exercises.values() if exercise.signal == "keys"]
        if not any(exercise.needed for exercise in typing):
            lesson.closes["keys"] = 0.0
            for exercise in typing:
                _conclude(device, lesson, exercise)


def keep_lesson_open(device: Device, signal: str, now: float) -> bool:
    """Evidence puts off the pause that ends a lesson. False if it has ended for this signal."""
    lesson = device.record.lesson
    if not lesson or now > lesson.closes[signal]:
        return False
    lesson.closes[signal] = min(now + ENDING_PAUSE, lesson.opened + LONGEST_LESSON)
    return True


class Student:
    """One device, learning from one hop that its window already holds."""

    __slots__ = ("context", "device", "hop", "model", "now", "signal", "window")

    def __init__(self, device: Device, signal: str, hop: Hop, now: float) -> None:
        self.device, self.signal, self.hop, self.context, self.now = device, signal, hop, hop.context, now
        self.model = device.user.models.current(signal)
        self.window = device.window(self.model, hop.context)

    def enrol(self) -> None:
        """Learn unjudged, on the user's first device."""
        template = self._draft() or self._begin("enrolment", self.model.course(self.context).enrol)
        self._absorb(template)
        if template.complete:  # the rest of this sitting rounds it off, as long as it fits
            closes = dict.fromkeys(SIGNALS, self.now + ENDING_PAUSE)
            exercise = Exercise(self.signal, template.weight, template.id, concluded=True)
            self.device.record.lesson = Lesson("enrolment", self.now, closes, False, {self.context: exercise})

    def attend(self, lesson: Lesson, best: Template | None, doubt: float) -> bool:
        """Learn from what follows a verification. True while that vouches for the input, which is then not judged."""
        course = self.model.course(self.context)
        covered = lesson.verified or self.context in lesson.exercises
        if not covered or not keep_lesson_open(self.device, self.signal, self.now):
            return False
        exercise = lesson.exercises.setdefault(self.context, Exercise(self.signal))
        vouched = not exercise.concluded
        template = _written(self.device, exercise.template)
        if vouched and not template:
            needs = min(course.grace, course.enrol) if best else course.enrol
            template = self._draft() or self._begin(lesson.by, needs)
            exercise.template = template.id
        if not template or not (vouched or template.weight < course.most):
            return False
        exercise.weight += self.hop.weight
        if not vouched:
            self._absorb_if_calm(template, doubt)
            return False
        exercise.needed |= best is None or doubt >= CALM
        if best and best is not template:
            exercise.fits = best.id
        self._absorb(template)
        if template.complete and self.window.rejected:
            exercise.needed |= self._reconsider(template, self.window.rejected)
        known = not exercise.needed and exercise.weight >= course.recognise
        if known or (template.complete and exercise.weight >= course.grace):
            _conclude(self.device, lesson, exercise)
        return True

    def succeed(self, earlier: Template, doubt: float) -> None:
        """Build the current model's template from input that an earlier model's trusts, then retire that one."""
        template = self._draft(earlier.id)
        if not template:
            template = self._begin(earlier.verified_by, self.model.course(self.context).enrol)
            template.succeeds, template.lapses = earlier.id, earlier.lapses
        self._absorb_if_calm(template, doubt)
        if template.complete:
            remove(self.device, earlier.id)

    def _draft(self, succeeds: str | None = None) -> Template | None:
        wanted = self.model.model.id, self.context, succeeds
        drafts = (template for template in self.device.templates if not template.complete)
        return next((draft for draft in drafts if (draft.model, draft.context, draft.succeeds) == wanted), None)

    def _begin(self, by: str, needs: float) -> Template:
        device, model = self.device, self.model.model.id
        settled = device.record.state == "enrolling" or not device.user.enrolled
        template = Template(
            device=device.name,
            signal=self.signal,
            context=self.context,
            model=model,
            verified_by=by,
            created=self.now,
            needs=needs,
            lapses=None if settled else self.now + PROBATION,
        )
        device.templates.append(template)
        device.user.forget_galleries()
        return template

    def _absorb_if_calm(self, template: Template, doubt: float) -> None:
        if doubt < LEARNABLE[self.signal]:
            self._absorb(template)
        else:
            self.window.unlearned = 0

    def _absorb(self, template: Template) -> None:
        """Hops are learned in blocks, so that no single one is ever stored."""
        window = self.window
        window.unlearned += 1
        span = window.last(window.unlearned)
        if window.unlearned >= BLOCK or template.weight < template.needs <= template.weight + span.weights.sum():
            if summary := window.summary(window.unlearned):
                share = span.weights.sum() / (template.weight + span.weights.sum())
                template.traits = np.average([template.traits or summary, summary], 0, [1 - share, share]).tolist()
            self._learn(template, span)
            window.unlearned = 0

    def _learn(self, template: Template, span: Span) -> None:
        device, was_complete = self.device, template.complete
        values = self.model.absorb(unpack(template.values) if template.values else None, span)
        template.values = template.anchor = pack(values)
        template.weight += float(span.weights.sum())
        device.templates_changed = True
        if template.complete:
            device.user.forget_galleries()
        if template.complete and not was_complete:
            device.journal.urgent.add(device)

    def _reconsider(self, template: Template, rejected: Span) -> bool:
        """Learn the rejected input only if each part of it is like what the verified owner went on to do."""
        self.window.rejected = None
        parts = [padded(Span(*(column[: end + 1] for column in rejected))) for end in range(len(rejected.weights))]
        gallery = self.model.gallery(self.context, [unpack(template.values)])
        alike = all(verdict.doubt < CALM for verdict in self.model.judge([gallery] * len(parts), parts))
        if alike:
            self._learn(template, rejected)
        return alike


def follow(device: Device, model: Signal, template: Template, window: Window) -> None:
    """Let one of the device's own templates follow slow drift, once for each calm and familiar window."""
    if template.device == device.name and min(window.calm, window.unfollowed) >= WINDOW:
        template.values = pack(model.follow(unpack(template.values), unpack(template.anchor), window.span))
        window.unfollowed, device.templates_changed = 0, True
        device.user.forget_galleries()


def remove(device: Device, template_id: str | None) -> None:
    device.templates[:] = [template for template in device.templates if template.id != template_id]
    device.templates_changed = True
    device.journal.urgent.add(device)
    device.user.forget_galleries()


def _written(device: Device, template_id: str | None) -> Template | None:
    return next((template for template in device.templates if template.id == template_id), None)


def _conclude(device: Device, lesson: Lesson, exercise: Exercise) -> None:
    """Keep the new template only if the profile needed it. If not, the verification confirms the one that fitted."""
    if exercise.concluded or not (new := _written(device, exercise.template)):
        return
    exercise.concluded = True
    if not exercise.needed:
        if (fitted := _written(device, exercise.fits)) and fitted.created < lesson.opened:
            fitted.lapses = None
        remove(device, new.id)
        return
    peers = [t for t in device.templates if (t.model, t.context) == (new.model, new.context) and t is not new]
    if len(peers) >= MAX_TEMPLATES:  # the first stays; of the others the unconfirmed go first, then the oldest
        remove(device, min(peers[1:], key=lambda peer: (peer.lapses is None, peer.created)).id)
