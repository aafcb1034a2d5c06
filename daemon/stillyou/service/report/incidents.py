"""Alarms, gathered into incidents. Where nothing is enforced, one stranger sets off alarm after alarm."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from stillyou.decision.alarms import INCIDENT_GAP
from stillyou.service.store.history import Marked
from stillyou.verifiers.signals import SIGNALS

TYPES = ("reauth", "lock", "cleared")
ENDINGS = ("verified", "reset")
TYPING = SIGNALS["keys"].noun


class Incident(Struct):
    """It is false unless one of its alarms is marked intruder."""

    user: str
    device: str
    seq: int  # of its first alarm
    began: datetime
    last: datetime
    alarms: int = 0
    typing_alarms: int = 0
    locked: bool = False  # or it would have been, had alarms been enforced
    mark: str | None = None

    @property
    def false(self) -> bool:
        return self.mark != "intruder"


def gather(events: Iterable[Marked]) -> list[Incident]:
    """In the order in which they began."""
    found, latest = [], dict[str, Incident]()
    for event, mark in sorted(events, key=lambda marked: marked.event.seq):
        incident = latest.get(event.device)
        if event.type == "reauth":
            if not incident or (event.time - incident.last).total_seconds() > INCIDENT_GAP:
                incident = latest[event.device] = Incident(event.user, event.device, event.seq, event.time, event.time)
                found.append(incident)
            incident.alarms, incident.last = incident.alarms + 1, event.time
            incident.typing_alarms += TYPING in event.reason
            incident.mark = (mark or incident.mark) if incident.false else incident.mark
        elif incident and event.type == "lock":  # in monitor mode nobody is asked, so no answer means nothing
            incident.locked |= event.enforce or not event.reason.startswith("no_answer")
        elif incident and event.reason in ENDINGS:
            del latest[event.device]
    return sorted(found, key=lambda incident: incident.began)
