"""The report as one HTML file that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape
from importlib.metadata import version

from stillyou.lab.evaluation import Evaluation, charts, tables
from stillyou.lab.evaluation.alarms import Alarms
from stillyou.lab.evaluation.comparisons import Comparison
from stillyou.lab.evaluation.errors import Share
from stillyou.lab.evaluation.methods import METHODS
from stillyou.lab.evaluation.tables import Table
from stillyou.lab.people import FORGERIES
from stillyou.lab.signals import STUDIES

FEW = 20  # people

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>stillyou evaluation</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f23; max-width: 70rem; margin: auto; padding: 1rem }
h2 { border-top: 2px solid #1b1f23; margin-top: 3rem; padding-top: 1rem }
h3 { margin-top: 2.2rem }
p { max-width: 48rem }
.row { display: flex; flex-wrap: wrap; gap: 1rem; align-items: start; margin: 1rem 0 }
.row > * { max-width: 100%; overflow-x: auto }
.row > img, .row > div { width: 22.5rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.5rem .25rem 0; border-bottom: 1px solid #d8dde2 }
h4 { margin: .5rem 0 }
</style>
<h1>stillyou evaluation</h1>"""


def page(evaluations: Sequence[Evaluation]) -> str:
    about = f"Made by stillyou {version('stillyou')}. Brackets hold 95 % intervals from resampling people."
    return "\n".join([HEAD, _tag("p", about), *(part for each in evaluations for part in _method(each))])


def _method(evaluation: Evaluation) -> Iterator[str]:
    yield _tag("h2", METHODS[evaluation.method].title)
    people = f"People in the recordings: {evaluation.people_found:,}"
    if evaluation.people_drawn < evaluation.people_found:
        people += f", of whom {evaluation.people_drawn:,} were drawn at random"
    people += ". Those with too little input are left out of a figure."
    if evaluation.people_drawn < FEW:
        people += " So few people give only a rough idea, and the intervals understate the doubt."
    yield _tag("p", people + (f" Model {evaluation.model}." if evaluation.model else ""))
    if evaluation.alarms:
        yield from _alarms(evaluation.alarms, STUDIES[evaluation.method].unit)
    elif evaluation.method in STUDIES:
        yield _tag("p", tables.NO_ALARMS[evaluation.method])
    if evaluation.comparisons:
        yield _tag("h3", "Single samples")
        yield _tag(
            "p",
            "Each person's earlier samples make a profile; their later ones, and impostors', are scored against it. "
            "The equal error rate (EER) is where as many owners are rejected as impostors accepted. "
            "A threshold per person is picked with hindsight, so that figure flatters.",
        )
        yield _row(_table(tables.error_rates(evaluation)))
    if (published := tables.published(evaluation)).rows:
        yield _tag("p", "The published methods, under their own protocols, which differ from the one above:")
        yield _row(_table(published))
    for comparison in evaluation.comparisons:
        yield from _comparison(comparison)


def _alarms(alarms: Alarms, unit: str) -> Iterator[str]:
    usual = next(preset for preset in alarms.presets if preset.sensitivity == "balanced")
    yield _tag("h3", "Alarms")
    yield _tag(
        "p",
        f"The engine enrolled {usual.owners} owners, who then went on and passed each challenge. "
        f"Other people took over a freshly enrolled device {usual.attacks} times. "
        f"One who lasted {alarms.patience:g} {alarms.delay_unit} without an alarm is missed.",
    )
    yield _row(_table(tables.presets(alarms)))
    yield _row(
        _picture(charts.trade_off(alarms), "False alarms against the delay of an alarm, for each preset"),
        _people("Worst-served owners (balanced)", "False alarms", usual.worst_served, "{:,} in {:,} " + unit),
        _people("Impostors never caught (balanced)", "Takeovers missed", usual.never_caught),
    )


def _comparison(comparison: Comparison) -> Iterator[str]:
    errors = comparison.errors
    yield _tag("h3", f"Single samples: {comparison.name}")
    yield _tag("p", f"{errors.genuine_scores:,} scores of owners and {errors.impostor_scores:,} of impostors.")
    yield _row(
        _picture(charts.det(comparison), "DET curve"),
        _picture(charts.histograms(comparison), "Histograms of owners' and impostors' scores"),
        _picture(charts.enrolment(comparison), "Error against enrolment size"),
    )
    yield _row(
        _people("Worst-served owners", "Rejected at the EER", errors.worst_served),
        _people("Impostors most often accepted", "Accepted at the EER", errors.most_accepted)
        * (comparison.name != FORGERIES),
    )


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape('–' if text is None else str(text))}</{name}>"


def _row(*parts: str) -> str:
    return f'<div class="row">{"".join(parts)}</div>'


def _picture(svg: bytes, about: str) -> str:
    return f'<img alt="{escape(about)}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'


def _table(table: Table) -> str:
    lines = [[_tag("th", name) for name in table.header], *([_tag("td", cell) for cell in row] for row in table.rows)]
    return f"<section><table>{''.join('<tr>' + ''.join(line) for line in lines)}</table></section>"


def _people(title: str, counted: str, shares: list[Share], form: str = "{:,} of {:,}") -> str:
    table = Table(("Subject", counted), [(share.subject, form.format(share.wrong, share.of)) for share in shares])
    return f"<div>{_tag('h4', title)}{_table(table) if shares else _tag('p', 'None.')}</div>"
