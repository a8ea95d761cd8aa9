"""Several ensembles, or one under several conditions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from pacdiag._errors import Unavailable, check_choice
from pacdiag.measures import detection
from pacdiag.measures.fidelity import Fidelity
from pacdiag.plots import style
from pacdiag.plots.style import BLUE, COLOURS, GREY, PALE, RED, UNITS
from pacdiag.report.compare import Comparison
from pacdiag.report.shift import Shift
from pacdiag.scoring.scores import grouping_of


def _values(rows: Any, field: str, what: str) -> list[Any]:
    values = [getattr(row, field) for row in rows]
    if all(value is None for value in values):
        raise Unavailable(f"There is no {what} to plot.")
    return values


def compare(table: Comparison, /, measure: str = "loss", *, ax: Axes | None = None) -> Axes:
    """Plot each ensemble's difference from the baseline in ``"loss"`` or ``"accuracy"``."""
    check_choice("measure", measure, ("loss", "accuracy"))
    rows = [row for row in table.rows if row.name != table.baseline]
    values = _values(rows, f"{measure}_difference", f"difference in {measure}")
    unit = UNITS[table.loss] if measure == "loss" else "accuracy (percentage points)"
    ax = style.axes(ax, f"difference in {unit}", "ensemble")
    line = ax.axvline(0, color=GREY, linewidth=1)
    intervals = [getattr(row, f"{measure}_difference_interval") for row in rows]
    style.dots(ax, [row.name for row in rows], values, intervals)
    if measure == "accuracy":
        ax.xaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    style.legend(ax, [(line, f"baseline: {style.plain(table.baseline)}")])
    return ax


def shift(table: Shift, /, measure: str = "accuracy", *, ax: Axes | None = None) -> Axes:
    """Plot ``"accuracy"``, ``"loss"``, ``"ece"`` or ``"jensen_gap"`` under each condition.

    With severities, each corruption is a line, and a condition without one is a level. Of more
    than six corruptions, only their mean is coloured.
    """
    unit = UNITS[table.loss]
    labels = {
        "accuracy": "accuracy",
        "loss": unit,
        "ece": "calibration error (top-label ECE)",
        "jensen_gap": f"Jensen gap in {unit}",
    }
    check_choice("measure", measure, labels)
    values = _values(table.rows, measure, measure)
    lines: dict[str, dict[float, float]] = {}
    for row, value in zip(table.rows, np.array(values, np.float64), strict=True):
        if row.severity is not None:
            lines.setdefault(row.name, {})[row.severity] = value
    if not lines:
        ax = style.axes(ax, labels[measure], "condition")
        style.dots(ax, [row.name for row in table.rows], values)
        style.percent(*[ax.xaxis] * (measure == "accuracy"))
        return ax

    ax, many = style.axes(ax, "severity", labels[measure]), len(lines) > len(COLOURS)
    levels = sorted({level for own in lines.values() for level in own})
    entries: list[tuple[Line2D, str]] = []
    for index, (name, own) in enumerate(lines.items()):
        look = {"color": PALE, "linewidth": 0.8} if many else style.look(index)
        (line,) = ax.plot(*zip(*sorted(own.items()), strict=True), **look)
        entries = [(line, "each corruption")] if many else [*entries, (line, style.plain(name))]
    if many:
        means = [np.mean([own.get(s, np.nan) for own in lines.values()]) for s in levels]
        entries.append((ax.plot(levels, means, "o-", color=BLUE)[0], "their mean"))
    plain = [
        (row.name, v) for row, v in zip(table.rows, values, strict=True) if row.severity is None
    ]
    for index, (name, value) in enumerate(plain):
        level = ax.axhline(value, color=GREY, linestyle=("--", ":", "-.")[index % 3])
        entries.append((level, style.plain(name)))
    if hidden := int((~np.isfinite(np.array(values, np.float64))).sum()):
        entries.append((Line2D([], [], linestyle=""), f"{hidden} not finite, and not shown"))
    if len(levels) <= 12:
        ax.set_xticks(levels)
    style.percent(*[ax.yaxis] * (measure == "accuracy"))
    style.legend(ax, entries)
    return ax


def ood_detection(scores: Any, unfamiliar: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot the ROC curves of total and epistemic uncertainty, from the two tables of scores."""
    tables = style.scores_of(scores), style.scores_of(unfamiliar)
    result, pairs = detection.ood_detection(*tables), detection.uncertainties(*tables)[1]
    ax = style.axes(ax, "familiar examples flagged", "unfamiliar examples flagged")
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    names = ("entropy", "mutual information") if result.measure == "entropy" else tuple(pairs)
    entries = []
    for (key, pair), name, dashes, colour in zip(
        pairs.items(), names, ("-", "--"), (BLUE, RED), strict=True
    ):
        cuts = np.quantile(np.concatenate(pair), np.linspace(0, 1, 500), method="lower")
        cuts = np.append(-np.inf, np.nextafter(cuts, np.inf))
        rates = (
            1 - detection.share_below(values, grouping_of(table).emphasis, cuts)
            for values, table in zip(pair, tables, strict=True)
        )
        (line,) = ax.plot(*rates, dashes, color=colour)
        entries.append((line, f"{name} (AUROC {getattr(result, f'{key}_auroc'):.3f})"))
    style.percent(ax.xaxis, ax.yaxis)
    style.legend(ax, entries)
    return ax


def fidelity(
    results: Fidelity | Mapping[str, Fidelity],
    /,
    measure: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot ``"total_variation"``, ``"agreement"`` or ``"wasserstein"``: the first, if any."""
    named = results if isinstance(results, Mapping) else {"ensemble": results}
    labels = {
        "total_variation": "total variation from the reference",
        "agreement": "agreement with the reference",
        "wasserstein": "Wasserstein distance (label units)",
    }
    held = (key for key in labels if all(getattr(r, key) is not None for r in named.values()))
    check_choice("measure", measure := measure or next(held, "agreement"), labels)
    values = _values(named.values(), measure, measure)
    ax = style.axes(ax, labels[measure], "ensemble")
    style.dots(ax, list(named), values, [getattr(r, f"{measure}_interval") for r in named.values()])
    style.percent(*[ax.xaxis] * (measure == "agreement"))
    return ax
