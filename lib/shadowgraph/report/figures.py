"""The report's charts, as SVG. They hold no text that came from a user."""

import base64
import io
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from shadowgraph.attacks.table import title_of
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats
from shadowgraph.verdict.exposure import RiskSpread
from shadowgraph.verdict.sweep import Sweep

_RED, _BLUE, _GREEN, _GREY = "#b3261e", "#2563a8", "#1e6b45", "#6b7280"
_OTHERS = ("#2563a8", "#0f8b8d", "#c77d0a", "#7b4ea3", "#5c8001", "#8d6e63", "#374151")
_BESIDE: dict[str, Any] = {"xytext": (4, 4), "textcoords": "offset points", "fontsize": 8.5}
# In inches. A layout engine would draw each chart twice to find them.
_WIDTH, _MARGINS = 5.6, (0.85, 0.55, 0.3, 0.15)
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:g}%")


def _axes(x_label: str, y_label: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(_WIDTH, height))
    left, bottom, right, top = _MARGINS
    axes = figure.add_axes((left / _WIDTH, bottom / height, 1 - (left + right) / _WIDTH, 1 - (bottom + top) / height))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e5e7eb", linewidth=0.6)
    axes.set_axisbelow(True)
    return figure, axes


def _data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "shadowgraph"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def roc_chart(attacks: Sequence[str], curve_of: Callable[[str], Roc], leading: str) -> str:
    """It asks for one curve at a time, as each is larger than its scores."""
    best = curve_of(leading)
    figure, axes = _axes("Other records wrongly named (FPR)", "Training records named (TPR)", 4.8)
    lowest = max(1 / best.non_members, 1e-4)
    rates = np.geomspace(min(lowest, 0.5), 1, 200)
    others = itertools.cycle(itertools.product(("-", "--", "-."), _OTHERS))
    for name in attacks:
        main = name == leading
        style, colour = ("-", _RED) if main else next(others)
        axes.plot(
            rates,
            (best if main else curve_of(name)).tpr_splitting_ties(rates),
            color=colour,
            linestyle=style,
            linewidth=2.4 if main else 1,
            label=title_of(name),
            zorder=3 if main else 2,
        )
    band = [(rate, tpr) for rate in np.geomspace(lowest, 1, 40) if (tpr := best.at(rate).figure)]
    lows, highs = [tpr.low for _, tpr in band], [tpr.high for _, tpr in band]
    axes.fill_between([rate for rate, _ in band], lows, highs, color=_RED, alpha=0.15, linewidth=0)
    axes.plot(rates, rates, color=_GREY, linestyle=":", label="Guessing")
    axes.set(xscale="log", yscale="log", xlim=(rates[0], 1), ylim=(rates[0], 1.05))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PERCENT)
        axis.set_minor_formatter(NullFormatter())
    axes.legend(loc="lower right", frameon=False, fontsize=8.5)
    return _data_uri(figure)


def score_chart(known: Floats, members: Flags, target: Floats | None) -> str:
    """`target` is drawn too when the known scores are not its own."""
    figure, axes = _axes("Score of the default attack", "Share of the group", 3.2)
    everything = known if target is None else np.r_[known, target]
    low, high = np.quantile(everything, (0.005, 0.995))
    edges = np.linspace(low, max(high, low + 1e-6 * max(1, abs(low))), 51)
    owner = "" if target is None else "Shadows' "
    groups = [(known[~members], f"{owner}non-members", _BLUE), (known[members], f"{owner}members", _RED)]
    for values, label, colour in groups + ([] if target is None else [(target, "the target's records", "black")]):
        if len(values):
            shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
            filled = colour != "black"
            axes.stairs(shares, edges, fill=filled, color=colour, alpha=0.5 if filled else 1, label=label.capitalize())
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(frameon=False, fontsize=8.5)
    return _data_uri(figure)


def risk_chart(spread: RiskSpread) -> str:
    figure, axes = _axes("Tenths, from the most at risk to the least", "Chance of being flagged", 3.0)
    places = np.arange(1, 11)
    axes.bar(places, [band.risk for band in spread.tenths], color=_RED, alpha=0.35, label="Risk, from the shadows")
    if found := [band.flagged for band in spread.tenths if band.flagged]:
        values = [each.value for each in found]
        axes.errorbar(places, values, _reaches(found), color="black", fmt="o", markersize=4, label="Really flagged")
    axes.set(xticks=places, ylim=(0, None))
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(frameon=False, fontsize=8.5)
    return _data_uri(figure)


def sweep_chart(sweep: Sweep) -> str:
    """Each point has its number in the page's table. One that was dropped for its leak is at that leak's floor."""
    figure, axes = _axes(f"Test {sweep.quality_name}", f"Members named (TPR at {_PERCENT(sweep.fpr)} FPR)", 3.8)
    for number, each in enumerate(sweep.candidates, 1):
        if each.tpr and each.dropped == "leaks":
            axes.plot(each.test_score, each.tpr.low, "^", color=_GREY)
            axes.annotate(str(number), (each.test_score, each.tpr.low), **_BESIDE, color=_GREY)
        elif each.tpr and not each.dropped:
            colour = _GREEN if each is sweep.chosen else _RED if each.is_current else _BLUE
            point, across = (each.test_score, each.tpr.value), _reaches([each.test_score_interval])
            axes.errorbar(*point, _reaches([each.tpr]), across, fmt="none", color=colour, linewidth=0.8, alpha=0.45)
            axes.plot(*point, "o", color=colour)
            axes.annotate(str(number), point, **_BESIDE, color=colour)
    axes.axhline(sweep.ceiling, color=_GREY, linestyle=":", label="The ceiling")
    axes.set_ylim(0, None)
    for axis in (axes.xaxis, axes.yaxis) if sweep.quality_name == "accuracy" else (axes.yaxis,):
        axis.set_major_formatter(_PERCENT)
    axes.legend(frameon=False, fontsize=8.5)
    return _data_uri(figure)


def _reaches(estimates: Sequence[Estimate]) -> Floats:
    return np.array([(each.value - each.low, each.high - each.value) for each in estimates]).T.clip(min=0)


def trend_chart(title: str, dates: Sequence[str], values: Sequence[float], reaches: Sequence[float]) -> str:
    """One point for each run, evenly spaced. The last is this one."""
    figure, axes = _axes("Run", title, 3.2)
    places = np.arange(len(dates))
    axes.errorbar(places, values, reaches, color=_BLUE, marker="o", markersize=4, capsize=3, linewidth=1.2)
    axes.plot(places[-1], values[-1], "o", color=_RED, zorder=3)
    step = -(-len(dates) // 6)
    axes.set_xticks(places[::-step], dates[::-step], fontsize=8.5, parse_math=False)
    axes.set_xlim(-0.5, len(dates) - 0.5)
    axes.set_ylim(*np.clip(axes.get_ylim(), 0, 1.02))
    axes.yaxis.label.set_fontsize(9)
    axes.yaxis.set_major_formatter(_PERCENT)
    return _data_uri(figure)
