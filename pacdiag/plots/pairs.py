"""How the members differ from each other."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from pacdiag._errors import InputError
from pacdiag.measures import diversity as measures
from pacdiag.measures import embedding
from pacdiag.plots import style
from pacdiag.plots.colours import BLUE, COLOURS, GREY
from pacdiag.plots.inputs import result_of
from pacdiag.plots.names import name_points, name_ticks, plain, plain_among

_LABELS = {
    "disagreement": "disagreement (share of examples)",
    "double_fault": "both wrong (share of examples)",
    "error_correlation": "correlation of the errors",
    "q_statistic": "Q statistic",
    "kl": "KL(row, column) (nats)",
}


def diversity(result: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot a pairwise measure as a heat map. The diagonal, and what is not finite, stay blank."""
    result = result_of(result, measures.Diversity, measures.diversity)
    size = len(result.names)
    matrix = np.ma.masked_where(
        np.eye(size, dtype=bool) | ~np.isfinite(result.matrix), result.matrix
    )
    values = np.append(matrix.compressed(), 0)
    ax = style.axes(ax, "member", "member")
    low, high = values.min(), values.max() or 1
    image = ax.imshow(matrix, colormaps["cividis"], vmin=low, vmax=high, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=_LABELS[result.measure])
    if size <= 6:
        for row, column in np.argwhere(~np.eye(size, dtype=bool)):
            value = result.matrix[row, column]
            ink = "white" if value < (low + high) / 2 else "black"
            ax.text(
                column, row, f"{value:.3f}", ha="center", va="center", color=ink, fontsize="small"
            )
    slanted: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    name_ticks(ax.xaxis, result.names, 10, **(slanted if max(map(len, result.names)) > 3 else {}))
    name_ticks(ax.yaxis, result.names, 10)
    return ax


def normalised_diversity(result: Any, /, *, ax: Axes | None = None) -> Axes:
    """Plot the diversity-accuracy plane of Fort et al., with its two reference curves."""
    result = result_of(result, measures.NormalisedDiversity, measures.normalised_diversity)
    ax = style.axes(ax, "member's accuracy", "disagreement with base / error rate")
    points, base = np.column_stack([result.accuracies, result.diversities]), result.base
    entries, others = [], np.delete(np.arange(len(points)), base)
    if len(others) <= len(COLOURS):
        labels = plain_among(result.names, others)
        for index, m in enumerate(others):
            (mark,) = ax.plot(*points[m], linestyle="", **style.look(index))
            entries.append((mark, labels[index]))
    else:
        entries.append((ax.plot(*points[others].T, "o", color=BLUE, markersize=3)[0], "members"))
    (star,) = ax.plot(result.accuracies[base], 0, "*", color="black", markersize=11)
    entries.append((star, f"{plain_among(result.names, [base])[0]} (base)"))
    best = result.accuracies[base]
    if result.n_classes and 1 / result.n_classes < best < 1:
        low = max(result.accuracies.min() - 0.05, 1 / result.n_classes)
        lower = np.linspace(low, best, 100)
        upper = np.linspace(low, min(result.accuracies.max(), 1 - (1 - best) / 2), 100)
        entries += [
            (ax.plot(upper, result.limits(upper)[1], "--", color=GREY)[0], "independent errors"),
            (ax.plot(lower, result.limits(lower)[0], ":", color=GREY)[0], "base, randomly spoilt"),
        ]
    style.percent(ax.xaxis)
    ax.locator_params("x", nbins=5)
    style.legend(ax, entries)
    return ax


def embed(result: Any, /, *, runs: Any = None, ax: Axes | None = None) -> Axes:
    """Plot the members in function space.

    ``runs`` gives each member's run, if they are checkpoints: those of a run are joined in order,
    and its last is larger.
    """
    result = result_of(result, embedding.Embedding, embedding.embed)
    labels = ["t-SNE 1 (no unit)", "t-SNE 2 (no unit)"]
    if result.explained is not None:
        labels = [
            f"component {i + 1} ({s:.0%} of the variance)" for i, s in enumerate(result.explained)
        ]
    ax, points = style.axes(ax, *labels), result.coordinates
    ax.margins(0.1)
    ax.locator_params(nbins=5)
    if runs is None:
        ax.plot(*points.T, "o", color=BLUE, markersize=6 if len(points) < 30 else 3)
        name_points(ax, result.names, points)
        return ax
    if len(runs) != len(points):
        raise InputError(
            f"runs has {len(runs)} entries, for {len(points)} members.",
            code="bad_option",
            option="runs",
        )
    members_by_run: dict[Any, list[int]] = {}
    for member, run in enumerate(runs):
        members_by_run.setdefault(run, []).append(member)
    entries = []
    for index, (run, members) in enumerate(members_by_run.items()):
        path = points[members]
        look: dict[str, Any] = style.look(index)
        entries.append((ax.plot(*path.T, linewidth=0.8, markersize=3, **look)[0], plain(run)))
        ax.plot(*path[-1], markersize=9, **look)
    style.legend(ax, entries)
    return ax
