"""An evaluation's main figures as tables, for the terminal and for the page."""

from typing import NamedTuple

from stillyou.lab.evaluation import Evaluation
from stillyou.lab.evaluation.alarms import Alarms
from stillyou.lab.signals import STUDIES

NO_ALARMS = {kind: f"Alarms were not measured: that takes {study.alarms_need}." for kind, study in STUDIES.items()}


class Table(NamedTuple):
    header: tuple[str, ...]
    rows: list[tuple[object, ...]]


def error_rates(evaluation: Evaluation) -> Table:
    return Table(
        ("Comparison", "People", "Enrolled", "EER %, one threshold", "EER %, threshold per person"),
        [
            (c.name, c.people, f"{c.enrolled} {c.sample}", c.errors.eer, c.errors.eer_each)
            for c in evaluation.comparisons
        ],
    )


def published(evaluation: Evaluation) -> Table:
    figures = evaluation.published
    names = [name.removesuffix("_eer") for name in figures if name.endswith("_eer")]
    return Table(
        ("Published method", "EER %, one threshold", "EER %, threshold per person"),
        [(name.replace("_", " "), *(f"{figures[name + eer]:.3g}" for eer in ("_eer", "_eer_each"))) for name in names],
    )


def presets(alarms: Alarms) -> Table:
    return Table(
        (
            "Preset",
            f"False alarms per {alarms.per}",
            "Owners bothered",
            f"Median {alarms.delay_unit} to alarm",
            "Missed %",
        ),
        [
            (
                p.sensitivity,
                p.false_alarm_rate,
                f"{p.owners_bothered} of {p.owners}",
                p.median_delay or (f"over {alarms.patience:g}" if p.attacks else None),
                p.missed_pct,
            )
            for p in alarms.presets
        ],
    )
