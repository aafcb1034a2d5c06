"""What becomes of each hop: it is evidence, it is learned, or it is accounted for as unjudged."""

from stillyou.decision import alarms, learning, machine, unjudged, weak
from stillyou.decision.batch import Heard
from stillyou.verifiers.signal import MACHINE, UNSCORABLE


def act(heard: Heard) -> None:
    """Respond to a hop, once the templates have given their opinion."""
    if _is_evidence(heard):
        heard.device.windows = heard.windows
        _weigh(heard)


def _is_evidence(heard: Heard) -> bool:
    """Whether a hop is worth judging. One that is not is dealt with here."""
    device, hop = heard.device, heard.hop
    if device.record.state == "enrolling":
        device.catch_up(heard.now)  # another device may have enrolled the user
    if device.record.state in ("locked", "paused") or heard.error:
        return False
    if MACHINE in hop.flags:
        machine.count(heard)
    elif hop.weight > 0:
        machine.prolong_excuse(device, heard.now)
        return True
    elif why := next((flag for flag in hop.flags if flag in UNSCORABLE), None):
        unjudged.count(heard, why)
    return False


def _weigh(heard: Heard) -> None:
    device, hop, opinion = heard.device, heard.hop, heard.opinion
    guards = heard.model.course(hop.context).guards
    may_learn = heard.model.model.id in hop.embeddings and not device.record.challenge
    if may_learn and learning.takes_on_trust(heard):
        unjudged.discount(heard)
    elif opinion:
        doubt = learning.doubt_with_candidates(heard, opinion)
        if guards:
            unjudged.discount(heard)
        if may_learn:
            learning.note_judged(heard, opinion, doubt)
        alarms.weigh(heard, opinion, weak.bounded(heard, doubt), guards)
    else:
        lacks_model = bool(device.user.guards(heard.signal, hop.context)) or heard.model.model.id not in hop.embeddings
        if may_learn and not lacks_model:
            learning.note_new_kind(heard)
        if guards and not weak.is_spare(heard):
            no_template = "not_first_device" if device.record.state == "enrolling" else "no_template"
            unjudged.count(heard, "model_missing" if lacks_model else no_template)
