"""The first enrolment. Each sitting must match a draft or start its own, so two people never share one."""

from stillyou.decision import templates
from stillyou.decision.batch import Heard
from stillyou.decision.records import Template
from stillyou.verifiers.signals import SIGNALS

SITTING_PAUSE = 180.0
COMPARED = 12  # hops of a new sitting, by which it is told from an earlier one
MATCHES = 1.0  # the doubt under which they are the same person's
OPEN_FOR = 7 * templates.DAY  # a draft of a further signal may be finished after the first signal has begun to guard


def is_open(heard: Heard) -> bool:
    record, user = heard.device.record, heard.device.user
    if user.record.founder != record.name or heard.opinion:
        return False
    if record.state == "enrolling":
        return heard.model.course(heard.hop.context).guards
    if SIGNALS[heard.signal].weak:  # it could not tell whether a later sitting matches its draft
        trail = heard.trail
        return heard.now - trail.last <= SITTING_PAUSE and any(draft.id == trail.writing for draft in _drafts(heard))
    return any(heard.now - draft.created < OPEN_FOR for draft in _drafts(heard))


def enrol(heard: Heard) -> None:
    device, trail, now = heard.device, heard.trail, heard.now
    drafts = _drafts(heard)
    draft = next((draft for draft in drafts if draft.id == trail.writing), None)
    if draft and now - trail.last > SITTING_PAUSE:
        if trail.unlearned:
            templates.add_waiting(device, trail, draft, now)
        draft, drafts, trail.writing = None, _drafts(heard), None
    if draft:
        templates.add_hop(device, trail, draft, heard.hop, now)
        return
    trail.unlearned.append(heard.hop)
    waiting = len(trail.unlearned)
    enough = waiting >= COMPARED or not drafts or any(templates.completes(each, trail.unlearned) for each in drafts)
    if waiting < templates.BLOCK or not enough:
        return
    doubts = {draft: templates.doubt_of(heard.model, draft, trail.unlearned) for draft in drafts}
    if matching := [draft for draft, doubt in doubts.items() if doubt < MATCHES]:
        templates.add_waiting(device, trail, min(matching, key=doubts.__getitem__), now)
    elif device.record.state == "enrolling":
        separate = templates.blank(device, heard.signal, heard.hop.context, "enrolled", "enrolment", now)
        templates.add_waiting(device, trail, separate, now)
    else:
        trail.unlearned.clear()


def _drafts(heard: Heard) -> list[Template]:
    own = templates.own(heard.device, heard.signal, heard.hop.context)
    return [draft for draft in own if draft.verified_by == "enrolment" and not draft.complete and not draft.succeeds]
