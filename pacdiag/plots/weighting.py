"""The three sets of weights, and how the Bayes weights collapse."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from pacdiag._errors import Unavailable
from pacdiag.losses.log import LogLoss
from pacdiag.measures.weights import fit_weights
from pacdiag.numerics.solvers import softmax
from pacdiag.plots import style
from pacdiag.plots.style import COLOURS, PALE
from pacdiag.scoring.scores import grouping_of

_MOST_ROWS = 12


def weights(ensemble: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot the optimal, second-order and Bayes weights; the lightest of many are summed."""
    report = style.report_of(ensemble)
    fitted = report.fitted_weights
    sets = {"optimal": fitted.optimal, "second order": fitted.second_order, "Bayes": fitted.bayes}
    labels = [label for label, result in sets.items() if result]
    if not labels:
        raise Unavailable(report.unavailable["fitted_weights.optimal"])
    table, names = np.array([r.weights for r in sets.values() if r]), list(report.names)
    if len(names) > _MOST_ROWS:
        kept, rest = np.split(np.argsort(-table.max(axis=0), kind="stable"), [_MOST_ROWS - 1])
        table = np.column_stack([table[:, kept], table[:, rest].sum(axis=1)])
        names = [*(names[m] for m in kept), f"{len(rest):,} others"]

    ax, height, entries = style.axes(ax, "weight", "member"), 0.8 / len(table), []
    for index, (own, label) in enumerate(zip(table, labels, strict=True)):
        rows = np.arange(len(names)) + (index + 0.5) * height - 0.4
        entries.append((ax.barh(rows, own, height, color=COLOURS[index]), label))
    style.name_ticks(ax.yaxis, names)
    for row in range(1, len(names)):
        ax.axhline(row - 0.5, color=PALE, linewidth=0.5)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlim=(0, None))
    style.legend(ax, entries)
    return ax


def bayes_collapse(scores: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot the Bayes weights as the examples arrive, in a seeded order."""
    scores, purpose = style.scores_of(scores), "Bayes weights"
    final, grouping = fit_weights(scores, "bayes").weights, grouping_of(scores)
    table = LogLoss.of(scores, purpose).comparable(purpose).log_likelihoods
    sizes = np.unique(np.geomspace(1, grouping.count, 60).round().astype(int))
    sums = grouping.means(table)[:, grouping.shuffled()].cumsum(axis=1)[:, sizes - 1]
    with np.errstate(divide="ignore"):
        paths = np.array([softmax(np.log(scores.prior) + own) for own in sums.T]).T

    ax = style.axes(ax, "groups seen" if grouping.grouped else "examples seen", "Bayes weight")
    ranked = np.argsort(-(final + paths.max(axis=1)), kind="stable")
    named = np.sort(ranked[: len(COLOURS) - (len(ranked) > len(COLOURS))])
    others, entries = ranked[len(named) :], []
    for index, m in enumerate(named):
        dashes = ("-", "--", "-.")[index % 3]
        (line,) = ax.plot(sizes, paths[m], dashes, color=COLOURS[index], zorder=3)
        entries.append((line, style.plain(scores.names[m], scores.names)))
    if len(others):
        lines = ax.plot(sizes, paths[others[:200]].T, color=PALE, linewidth=0.6)
        entries.append((lines[0], "others"))
    ax.set(xscale="log", ylim=(-0.03, 1.03))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.tick_params(which="minor", labelbottom=False)
    style.legend(ax, entries)
    return ax
