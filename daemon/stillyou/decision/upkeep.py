"""What input that fits a template does for it: keep it, grow it, let it follow drift, and move it to a new model."""

from msgspec.structs import replace

from stillyou.decision import templates
from stillyou.decision.batch import Heard, Opinion
from stillyou.decision.evidence import CALM
from stillyou.decision.records import Template, pack, unpack
from stillyou.verifiers.signal import WINDOW
from stillyou.verifiers.signals import SIGNALS


def tend(heard: Heard, opinion: Opinion) -> None:
    device, trail, now, template = heard.device, heard.trail, heard.now, opinion.template
    trail.calm = trail.calm + 1 if opinion.doubt < CALM else 0
    if opinion.doubt >= SIGNALS[heard.signal].learnable:
        trail.unlearned.clear()
        trail.unconfirmed.clear()
    elif opinion.model is not heard.model:
        templates.add_hop(device, trail, _successor(heard, template), heard.hop, now)
    elif template not in device.templates:  # another device's, or it has just changed
        trail.unlearned.clear()
    elif template.origin and template.lapses and template.lapses < now + templates.UNUSED - templates.DAY:
        templates.put(device, replace(template, lapses=now + templates.UNUSED), now)
    elif template.weight < heard.model.course(template.context).most:
        trail.unconfirmed.append(heard.hop)
        if len(trail.unconfirmed) > SIGNALS[heard.signal].lag:
            templates.add_hop(device, trail, template, trail.unconfirmed.pop(0), now)
    elif opinion.familiar and trail.calm >= WINDOW:
        values = heard.model.follow(unpack(template.values), unpack(template.anchor), opinion.window.span)
        templates.put(device, replace(template, values=pack(values)), now)
        trail.calm = 0


def _successor(heard: Heard, earlier: Template) -> Template:
    """The current model's draft that is to replace an earlier model's template, which guards until then."""
    device, context = heard.device, earlier.context
    if drafts := [draft for draft in templates.own(device, heard.signal, context) if draft.succeeds == earlier.id]:
        return drafts[0]
    draft = templates.blank(device, heard.signal, context, earlier.origin, earlier.verified_by, earlier.created)
    draft = replace(draft, succeeds=earlier.id, lapses=earlier.lapses, needs=heard.model.course(context).enrol)
    templates.put(device, draft, heard.now)
    return draft
