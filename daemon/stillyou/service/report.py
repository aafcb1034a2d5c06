"""How often a deployment bothers its owners, from its stored counts and events."""

from collections import Counter, defaultdict
from datetime import date

from msgspec import Struct

from stillyou.decision.evidence import mismatch
from stillyou.decision.rates import Estimate, rate
from stillyou.messages.events import moment
from stillyou.service.store import history, lookup
from stillyou.service.store.database import Database

MOTION_ALARM = mismatch(["motion"])[0]


class Person(Struct):
    """An alarm is false unless the operator marked it as an intruder's."""

    user: str
    days: int = 0  # from their first day with scored input to their last
    keys: int = 0
    motion_windows: int = 0
    alarms: int = 0
    marked_owner: int = 0
    marked_intruder: int = 0
    false_typing_alarms: int = 0

    @property
    def false_alarms(self) -> int:
        return self.alarms - self.marked_intruder


class Report(Struct):
    first_day: date | None
    last_day: date | None
    false_alarms_per_10k_keys: Estimate | None
    false_alarms_per_person_week: Estimate | None
    marked_owner_per_person_week: Estimate | None
    unjudged_users: list[str]  # registered, but with nothing scored
    people: list[Person]  # the most bothered first


def report(database: Database, since: float) -> Report:
    """Over the whole UTC days from the one that holds `since`."""
    start = int(since // history.DAY)
    users, counted = lookup.owners(database), history.total_counts(database, start)
    found: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for event, mark in history.latest(database, ["reauth"], since=start * history.DAY):
        found[event.device][mark] += 1
        found[event.device]["false motion"] += event.reason == MOTION_ALARM and mark != "intruder"

    people: dict[str, Person] = {}
    days: defaultdict[str, list[int]] = defaultdict(list)
    for device, (first, last, totals) in counted.items():
        keys, motion, raised = totals["keys"], totals["motion"], totals["alarms"]
        if user := users.get(device):
            person, its = people.setdefault(user, Person(user)), found[device]
            days[user] += first, last
            person.days = max(days[user]) - min(days[user]) + 1
            person.keys += keys
            person.motion_windows += motion
            person.alarms += raised
            person.marked_owner += its["owner"]
            person.marked_intruder += its["intruder"]
            if keys:  # an alarm whose event has expired is put down to typing
                person.false_typing_alarms += raised - its["intruder"] - its["false motion"]

    everyone = sorted(people.values(), key=lambda person: (-person.false_alarms, person.user))
    weeks = [person.days / 7 for person in everyone]
    dates = [moment(day * history.DAY).date() for its in days.values() for day in its]
    return Report(
        min(dates, default=None),
        max(dates, default=None),
        rate([person.false_typing_alarms for person in everyone], [person.keys / 10_000 for person in everyone]),
        rate([person.false_alarms for person in everyone], weeks),
        rate([person.marked_owner for person in everyone], weeks),
        sorted(set(users.values()) - set(people)),
        everyone,
    )
