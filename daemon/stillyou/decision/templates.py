"""Writing a device's templates. `learning` says when; this says how."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from stillyou.decision.device import Device
from stillyou.decision.profiles import Gallery
from stillyou.decision.records import Origin, Template, pack, unpack
from stillyou.decision.windows import Trail, mean_summary, padded, span_of
from stillyou.verifiers.signal import WINDOW, Hop, Signal
from stillyou.verifiers.signals import SIGNALS

DAY = 86_400.0
BLOCK = 4  # hops that a template learns at once, so that none can be told from its change
UNUSED = 120 * DAY  # until a template that no input has matched lapses
MOST = 4  # templates of one device and context, and as many drafts or candidates

HOW: dict[Origin | None, str] = {
    "enrolled": "from the first enrolment",
    "claimed": "from rejected input that the owner said was theirs",
    "taught": "by teaching",
    "witnessed": "while another signal knew the owner",
}


def blank(device: Device, signal: str, context: str, origin: Origin | None, by: str, now: float) -> Template:
    """An empty draft. One that stands beside a template needs less input than the first of its kind."""
    model = device.user.models.current(signal)
    needs = BLOCK if device.user.guards(signal, context) else model.course(context).enrol
    return Template(
        device=device.name,
        signal=signal,
        context=context,
        model=model.model.id,
        origin=origin,
        verified_by=by,
        created=now,
        needs=needs,
    )


def own(device: Device, signal: str, context: str) -> list[Template]:
    """The device's templates, drafts and candidates that the current model can add to."""
    wanted = signal, context, device.user.models.current(signal).model.id
    return [template for template in device.templates if (template.signal, template.context, template.model) == wanted]


def with_hops(model: Signal, template: Template, hops: Sequence[Hop]) -> Template:
    span = span_of(hops, model.model.id)
    values = pack(model.absorb(unpack(template.values) if template.values else None, span))
    added, traits = float(span.weights.sum()), template.traits
    if seen := mean_summary([hop.summary for hop in hops]):
        share = added / (template.weight + added)
        traits = tuple(old + share * (new - old) for old, new in zip(traits or seen, seen, strict=True))
    return replace(template, values=values, anchor=values, weight=template.weight + added, traits=traits)


def doubt_of(model: Signal, template: Template, hops: Sequence[Hop]) -> float:
    """These hops by themselves, against that template alone."""
    span = padded(span_of(hops[-WINDOW:], model.model.id))
    return model.judge([Gallery.of(model, [template]).compiled], [span])[0].doubt


def add_hop(device: Device, trail: Trail, template: Template, hop: Hop, now: float) -> None:
    """Hops wait until they make a block, or complete a draft."""
    if trail.writing != template.id:
        trail.writing, trail.unlearned = template.id, []
    trail.unlearned.append(hop)
    if len(trail.unlearned) >= BLOCK or completes(template, trail.unlearned):
        add_waiting(device, trail, template, now)


def completes(draft: Template, hops: Sequence[Hop]) -> bool:
    return draft.weight < draft.needs <= draft.weight + sum(hop.weight for hop in hops)


def add_waiting(device: Device, trail: Trail, template: Template, now: float) -> None:
    hops, trail.unlearned, trail.writing = trail.unlearned, [], template.id
    put(device, with_hops(device.user.models.current(template.signal), template, hops), now)


def put(device: Device, template: Template, now: float) -> None:
    """Add a template to the profile, or replace it. One that begins to guard is told of."""
    before, was_enrolled = {each.id: each for each in device.templates}, device.user.enrolled
    begins = template.complete and not (template.id in before and before[template.id].complete)
    peers = [t for t in own(device, template.signal, template.context) if t.id != template.id]
    if begins:  # the drafts of its kind are needless now, whatever their model
        kind = template.signal, template.context
        needless = [t for t in device.templates if (t.signal, t.context) == kind and t.stage == "draft"]
        before = {each.id: each for each in device.templates if each not in needless and each.id != template.succeeds}
        if not template.succeeds and device.user.guards(template.signal, template.context):
            template = replace(template, lapses=now + UNUSED)
    if len(alike := [t for t in peers if t.stage == template.stage]) >= MOST:  # the least used, or least advanced, goes
        before.pop(min(alike, key=lambda t: (t.lapses or np.inf, t.weight)).id, None)
    device.templates = (before | {template.id: template}).values()
    if begins and not was_enrolled:
        device.catch_up(now)
    elif begins and not template.succeeds:
        detail = f"more of the owner's {SIGNALS[template.signal].noun} was learned, {HOW[template.origin]}"
        device.emit("learned", now, str(template.origin), detail, template=template.id, by=template.verified_by)


def remove(device: Device, template_id: str) -> None:
    device.templates = [template for template in device.templates if template.id != template_id]
