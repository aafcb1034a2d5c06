"""The report's pictures, as SVG."""

import io
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stillyou.lab.evaluation.alarms import Alarms
from stillyou.lab.evaluation.comparisons import Comparison

OWNER, IMPOSTOR, GREY = "#1f6fb2", "#d1620a", "#777777"
DET_TICKS = (0.1, 0.5, 2, 5, 10, 20, 40, 60)

_probit = np.vectorize(lambda percent: NormalDist().inv_cdf(min(max(percent / 100, 1e-6), 1 - 1e-6)))


def _chart(title: str, x: str, y: str) -> Axes:
    axes = Figure((3.9, 3.3)).add_axes((0.16, 0.15, 0.8, 0.75), title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Axes) -> bytes:
    drawn = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(drawn, format="svg", metadata={"Date": None})
    return drawn.getvalue()


def det(comparison: Comparison) -> bytes:
    axes = _chart("DET curve", "Impostors accepted, %", "Owners rejected, %")
    curves, eer, limits = comparison.errors.curves, comparison.errors.eer.value, _probit([0.05, 70])
    axes.plot(limits, limits, color=GREY, linewidth=0.6, linestyle=":")
    axes.plot(_probit(curves.accepted).clip(limits[0]), _probit(curves.rejected).clip(limits[0]), color=OWNER)
    axes.plot(*_probit([eer, eer]).clip(limits[0]), "o", color=OWNER, label=f"EER {eer:.3g} %", clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_probit(DET_TICKS), [f"{tick:g}" for tick in DET_TICKS])
    axes.set(xlim=limits, ylim=limits)
    axes.legend(frameon=False)
    return _svg(axes)


def histograms(comparison: Comparison) -> bytes:
    axes = _chart("Scores", "Score (higher is more like the owner)", "Share of samples, %")
    curves = comparison.errors.curves
    for label, counts, colour in (("owners", curves.genuine, OWNER), ("impostors", curves.impostor, IMPOSTOR)):
        axes.stairs(
            100 * np.array(counts) / max(sum(counts), 1), curves.edges, fill=True, alpha=0.6, color=colour, label=label
        )
    axes.axvline(comparison.errors.threshold, color=GREY, linewidth=1, linestyle="--", label="equal errors")
    axes.margins(y=0.35)
    axes.locator_params("x", nbins=5)
    axes.legend(frameon=False, fontsize="small", loc="upper left")
    return _svg(axes)


def enrolment(comparison: Comparison) -> bytes:
    axes = _chart("Error against enrolment size", f"Enrolled {comparison.sample}", "EER, one threshold, %")
    sizes, rates = list(comparison.by_enrolment), list(comparison.by_enrolment.values())
    axes.plot(sizes, rates, "o-", color=OWNER, clip_on=False)
    axes.set(xticks=sizes, ylim=(0, 1.1 * max(*rates, 1)))
    return _svg(axes)


def trade_off(alarms: Alarms) -> bytes:
    axes = _chart("Peace against speed", f"Median {alarms.delay_unit} to alarm", f"False alarms per {alarms.per}")
    for preset, marker in zip(alarms.presets, "os^", strict=True):
        if (delay := preset.median_delay) and (rate := preset.false_alarm_rate):
            x, y = (
                [[e.value - (e.value if e.low is None else e.low)], [(e.high or e.value) - e.value]]
                for e in (delay, rate)
            )
            axes.errorbar(delay.value, rate.value, np.abs(y), np.abs(x), marker, capsize=3, label=preset.sensitivity)
    axes.set(xlim=(0, 1.15 * axes.get_xlim()[1]), ylim=(0, None))
    if axes.containers:
        axes.legend(frameon=False, fontsize="small")
    return _svg(axes)
