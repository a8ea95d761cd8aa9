"""The two regime plots, and the chain from the ensemble's loss up to its certificates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pacdiag._errors import Unavailable
from pacdiag.bounds.certificate import confidence_words, shown
from pacdiag.measures.decomposition import Decomposition, decompose
from pacdiag.plots import style
from pacdiag.plots.style import BLUE, COLOURS, GREY, PALE, RED, UNITS
from pacdiag.report.findings import main_decomposition
from pacdiag.report.report import Report

_VERDICTS = {"combination": "o", "bma": "s", "inconclusive": "^", "not tested": "D"}
_Point = tuple[float, float]


def _main(report: Report) -> Decomposition:
    if not (main := main_decomposition(report)):
        raise Unavailable(report.unavailable["regime"])
    return main


def ensemble_vs_best(ensembles: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot the ensemble's loss against its best member's, as weighted and at the optimal weights.

    ``ensembles`` is a report or `Scores`, or a dict from names to one or a list of them. The marker
    gives the verdict, which is about the best mixture: unequal members can be a ``combination``
    and lie on the losing side as weighted. The optimal weights are fitted to the same examples.
    """

    def points(report: Report, main: Decomposition) -> list[_Point]:
        best, regime = float(main.member_losses.min()), report.regime
        tuned = [(best, best - regime.optimal_gain)] if regime and not regime.smoothed else []
        return [(best, main.ensemble_loss), *tuned]

    sides = "loses to its\nbest member", "beats its\nbest member"
    ax, loss = _plane(ax, ensembles, points, sides, from_zero=False)
    ax.set(
        xlabel=f"best member's {UNITS[loss].removesuffix(' of the vote')}",
        ylabel=f"ensemble's {UNITS[loss]}",
    )
    return ax


def corollary_5(ensembles: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot the diversity against how far the average member is behind the best.

    Above the diagonal, diversity alone shows that the ensemble beats its best member. Below it the
    corollary is silent. ``ensembles`` is as in `ensemble_vs_best`; a stored report has no point
    for the optimal weights.
    """

    def points(report: Report, main: Decomposition) -> list[_Point]:
        parts, best = [main], float(main.member_losses.min())
        if report.regime and report._scores and not report.regime.smoothed:
            parts.append(
                decompose(report._scores, main.loss, weights=report.regime.optimal_weights)
            )
        if main.loss == "zero_one":
            return [(main.gibbs_loss - best / 4, main.diversity)]
        return [(part.gibbs_loss - best, part.tight_diversity or 0.0) for part in parts]

    sides = "Corollary 5\nholds", "Corollary 5\nis silent"
    ax, loss = _plane(ax, ensembles, points, sides, from_zero=True)
    best, unit = {
        "log": ("best", "tight diversity (nats)"),
        "squared": ("best", "diversity (label units²)"),
        "zero_one": ("a quarter of the best", "diversity of the errors"),
    }[loss]
    ax.set(xlabel=f"Gibbs minus {best} {UNITS[loss].removesuffix(' of the vote')}", ylabel=unit)
    return ax


def _plane(
    ax: Axes | None,
    ensembles: Any,
    points: Callable[[Report, Decomposition], list[_Point]],
    sides: tuple[str, str],
    from_zero: bool,
) -> tuple[Axes, str]:
    named = ensembles if isinstance(ensembles, Mapping) else {None: ensembles}
    found = [
        (index, report, np.array(points(report, _main(report))))
        for index, own in enumerate(named.values())
        for report in map(style.report_of, own if isinstance(own, list | tuple) else [own])
    ]
    losses = {_main(report).loss for _, report, _ in found}
    if len(losses) != 1:
        raise Unavailable("A regime plot needs ensembles that have the same loss.")
    if not all(np.isfinite(path[0]).all() for _, _, path in found):
        raise Unavailable("A regime plot needs finite losses.")

    ax, verdicts = style.axes(ax), {}
    for index, report, path in found:
        verdict = report.regime.verdict if report.regime else "not tested"
        colour, marker = COLOURS[index % len(COLOURS)], _VERDICTS[verdict]
        verdicts[verdict] = marker
        ax.plot(*path.T, color=colour, linewidth=0.8, linestyle=":")
        ax.plot(*path[1:].T, marker, color=colour, markerfacecolor="none", markersize=10)
        ax.plot(*path[:1].T, marker, color=colour, markersize=6, zorder=3)
    values = np.concatenate([path.ravel() for _, _, path in found])
    values = np.append(values[np.isfinite(values)], [0] * from_zero)
    room = (0.45 if len(found) == 1 else 0.15) * np.ptp(values) or 0.1 * abs(values[0]) or 0.1
    ends = values.min() - room * (0.15 if from_zero else 1), values.max() + room
    ax.plot(ends, ends, color=GREY, linewidth=1, zorder=1)
    ax.set(xlim=ends, ylim=ends)
    ax.locator_params(nbins=5)
    words: dict[str, Any] = {"transform": ax.transAxes, "color": GREY, "style": "italic"}
    ax.text(0.03, 0.97, sides[0], va="top", **words)
    ax.text(0.97, 0.03, sides[1], va="bottom", ha="right", **words)

    def key(marker: str, colour: str, **options: Any) -> Line2D:
        return Line2D([], [], linestyle="", marker=marker, color=colour, **options)

    ink = GREY if len(named) > 1 else BLUE
    entries = [
        (Line2D([], [], linewidth=4, color=COLOURS[index]), style.plain(name, list(named)))
        for index, name in enumerate(named)
        if name is not None and len(named) <= len(COLOURS)
    ]
    if len(named) > len(COLOURS):  # the colours repeat
        firsts = {index: path[0] for index, _, path in reversed(found)}
        style.name_points(ax, list(named), np.array([firsts[i] for i in range(len(named))]))
    entries += [(key(marker, ink), verdict) for verdict, marker in verdicts.items()]
    if any(len(path) > 1 for _, _, path in found):
        hollow = key(next(iter(verdicts.values())), ink, markerfacecolor="white", markersize=9)
        entries.append((hollow, "at optimal weights"))
    style.legend(ax, entries)
    return ax, losses.pop()


def chain(ensemble: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot the ensemble's log loss, the terms above it on the sample, and its certificates.

    The certificates are for the smoothed ensemble, and each holds on its own.
    """
    report = style.report_of(ensemble)
    if (parts := report.decomposition.log_loss) is None:
        raise Unavailable(report.unavailable["decomposition.log_loss"])
    names = ["ensemble", "Gibbs - tight diversity", "Gibbs - diversity", "Gibbs loss"]
    drops = np.array([parts.tight_diversity, parts.diversity, 0])
    values = np.array([parts.ensemble_loss, *(parts.gibbs_loss - drops)])
    certificates = [
        c
        for c in report.certificates
        if (c.loss, c.inequality) == ("log", "bernstein") and c.bound != "cross"
    ]
    names += [f"{c.bound.replace('_', '-')} certificate" for c in certificates]
    limits = [c.value for c in certificates]

    ax = style.axes(ax, UNITS["log"])
    style.dots(ax, names, [*values, *limits])
    labels = [*(f"{value:.4f}" for value in values), *map(shown, certificates)]
    for row, (value, label) in enumerate(zip([*values, *limits], labels, strict=True)):
        if np.isfinite(value):
            ax.annotate(
                label,
                (value, row),
                (8, 0),
                textcoords="offset points",
                va="center",
                fontsize="small",
            )
    entries = [(Line2D([], [], linestyle="", marker="o", color=BLUE), "on these examples")]
    if certificates:
        (mark,) = ax.plot(limits, range(4, len(names)), "s", color=RED, markersize=7)
        entries.append(
            (mark, f"smoothed, on new data, each at {confidence_words(certificates[0].delta)}")
        )
        ax.axhline(3.5, color=PALE, linewidth=0.8)
    low, high = ax.get_xlim()
    ax.set_xlim(low, high + 0.22 * (high - low))
    style.legend(ax, entries, 1)
    return ax
