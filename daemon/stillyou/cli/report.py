"""`stillyou report`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from stillyou.cli.common import AsJson, ConfigFile, StateDir, duration, operator, print_json, print_table
from stillyou.messages.names import group_name
from stillyou.service.errors import NotFound

if TYPE_CHECKING:
    from stillyou.service.report import Report

DAY = 86_400
LISTED = 50


def report(
    last: Annotated[
        float | None,
        typer.Option(parser=duration, metavar="TIME", help="Such as 14d. By default, as long as events are kept."),
    ] = None,
    group: Annotated[str | None, typer.Option(help="Only the members of this group.")] = None,
    people: Annotated[bool, typer.Option("--people", help="Name the incidents, and those who are unguarded.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Show who is covered, how often owners were bothered, and what each sensitivity would have done."""
    from stillyou.service.report import report

    acting = operator(config, state_dir)
    now, kept = acting.now(), acting.config.keep_events
    since = min(now, max(now - (last or kept), now - kept + DAY))  # the oldest day has lost some of its events
    found = report(acting.database, acting.config.policy, since, now, group and group_name(group), people)
    if group and not found.everyone.people:
        raise NotFound(f"nobody is in the group {group!r}")
    if as_json:
        print_json([found])
        return
    _print_groups(found)
    if found.first_day:
        _print_rates(found)
    else:
        print("\nNothing was scored in this time.")
    if people:
        _print_people(found)


def _print_groups(found: "Report") -> None:
    named = [(it.group or "(none)", it) for it in found.groups] if len(found.groups) > 1 else []
    named.append((found.everyone.group or "(all)", found.everyone))
    standings = (name.upper().replace("_", " ") for name in found.everyone.coverage)
    coverage = ((name, it.people, *it.coverage.values(), it.enforced) for name, it in named)
    print_table(("GROUP", "PEOPLE", *standings, "ENFORCED"), coverage)
    if found.first_day:
        print()
        print_table(
            (
                "GROUP",
                "INTRUDERS",
                "FALSE: CHALLENGE ONLY",
                "FALSE: LOCK",
                "BOTHERED",
                "FALSE INCIDENTS PER PERSON-WEEK",
            ),
            (
                (
                    name,
                    it.marked_intruder,
                    it.false_incidents - it.false_locks,
                    it.false_locks,
                    it.bothered,
                    it.false_incidents_per_person_week,
                )
                for name, it in named
            ),
        )


def _print_rates(found: "Report") -> None:
    everyone, scored = found.everyone, (f"{amount:,} ({signal})" for signal, amount in found.scored.items() if amount)
    intruders, incidents = everyone.marked_intruder, everyone.false_incidents + everyone.marked_intruder
    facts = {
        "days (UTC)": f"{found.first_day} to {found.last_day}",
        "scored": f"{', '.join(scored)}, in {found.person_weeks:,} person-weeks",
        "incidents": f"{incidents}, of which {intruders} marked intruder and {found.marked_owner} marked owner",
        "alarms in those": found.alarms,
        "false alarms per 10,000 keys": found.false_alarms_per_10k_keys,
        "false alarms per person-week": found.false_alarms_per_person_week,
        "false locks per person-week": found.false_locks_per_person_week,
    }
    print()
    print_table((), facts.items())
    if found.presets:
        print()
        print_table(
            ("SENSITIVITY", "INCIDENTS", "INTRUDERS CAUGHT", "FALSE INCIDENTS PER PERSON-WEEK"),
            (
                (
                    it.sensitivity,
                    it.incidents,
                    f"{it.intruders_caught} of {intruders}",
                    it.false_incidents_per_person_week,
                )
                for it in found.presets
            ),
        )
    print("\nAn incident counts as false unless it is marked intruder. Brackets hold 95 % intervals.")


def _print_people(found: "Report") -> None:
    people, incidents = found.people or [], found.incidents or []
    bothered = [(it.user, it.group, it.false_incidents, it.false_locks) for it in people if it.false_incidents]
    unguarded = [(it.user, it.group, it.standing.replace("_", " ")) for it in people if it.standing != "enrolled"]
    latest = [(it.began, it.user, it.device, it.seq, it.alarms, it.locked, it.mark) for it in reversed(incidents)]
    tables: list[tuple[tuple[str, ...], Sequence[Sequence[object]], str]] = [
        (("MOST BOTHERED", "GROUP", "FALSE INCIDENTS", "LOCKS"), bothered, "Nobody was bothered."),
        (("UNGUARDED", "GROUP", "WHY"), unguarded, "Everyone is guarded."),
        (("INCIDENT", "USER", "DEVICE", "SEQ", "ALARMS", "LOCK", "MARK"), latest, "No incidents."),
    ]
    for header, rows, empty in tables:
        print()
        print_table(header, rows[:LISTED], empty)
        if len(rows) > LISTED:
            print(f"and {len(rows) - LISTED:,} more, which --json lists")
    if incidents:
        print("\nSay who it was with: stillyou device mark DEVICE SEQ owner|intruder")
