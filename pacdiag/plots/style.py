"""What all figures share: axes, legends and rows of dots."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter, ScalarFormatter

from pacdiag._types import Array
from pacdiag.plots.colours import BLUE, COLOURS, GREY, SKY
from pacdiag.plots.names import MOST_NAMED, fonts, name_ticks

_MARKERS = "os^Dv<P>X"
#: With more rows than this, `dots` draws them small.
_MOST_LARGE = 2 * MOST_NAMED


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, as pyplot's figures do."""
        self.savefig(stream := io.BytesIO(), format="png", dpi=110)
        return stream.getvalue()


def axes(ax: Axes | None, x: str = "", y: str = "") -> Axes:
    """Label the given axes, or those of a new figure that pyplot does not know."""
    ax = _Figure((5.6, 4.0), layout="constrained").add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=x, ylabel=y)
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], columns: int = 3) -> None:
    """Put a legend above the axes, where it hides nothing. Labels may start with an underscore."""
    labels = [label for _, label in entries]
    # A common factor such as 1e-6 would lie under the legend, so the ticks carry it themselves.
    low, high = ax.get_ylim()
    if type(ax.yaxis.get_major_formatter()) is ScalarFormatter:
        ax.ticklabel_format(axis="y", useOffset=False)
        if not 1e-4 < max(abs(low), abs(high)) < 1e6:
            ax.yaxis.set_major_formatter("{x:.4g}")
    if sum(sorted(map(len, labels))[-columns:]) > 60:
        columns = min(columns, 2)
    box = ax.legend(
        [handle for handle, _ in entries],
        ["x"] * len(entries),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        borderaxespad=0.2,
        columnspacing=1,
        handletextpad=0.4,
        prop={"size": "small", "family": fonts(labels)},
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def percent(*sides: Axis) -> None:
    """Show the shares on these axes as percentages."""
    for axis in sides:
        axis.set_major_formatter(PercentFormatter(1))


def dots(ax: Axes, names: Sequence[object], values: Any, intervals: Any = None) -> None:
    """Draw a named row for each value, from the top down, and say where one is not finite."""
    values, rows = np.array(values, np.float64), np.arange(len(names))
    finite, few = np.isfinite(values), len(names) <= _MOST_LARGE
    if intervals is not None:
        ends = np.array([(None, None) if pair is None else pair for pair in intervals], np.float64)
        if few:
            ax.hlines(rows, *ends.T, color=BLUE, linewidth=1.5)
        else:
            many_lines(ax, ends, rows[:, None], color=SKY, linewidth=0.8, solid_capstyle="butt")
    ax.plot(values[finite], rows[finite], "o", color=BLUE, markersize=6 if few else 2)
    if few:
        at_right_edge = ax.get_yaxis_transform()
        for row in rows[~finite]:
            word = "undefined" if np.isnan(values[row]) else "infinite"
            ax.text(0.99, row, word, transform=at_right_edge, ha="right", va="center", color=GREY)
    elif hidden := int((~finite).sum()):
        ax.set_title(f"{hidden} infinite or undefined values are not shown", fontsize="small")
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.locator_params("x", nbins=5)


def many_lines(ax: Axes, x: Array, y: Array, **style: Any) -> Line2D:
    """Draw one line per row of the two tables, as a single artist, which is far cheaper."""
    points = np.stack(np.broadcast_arrays(x, y), axis=-1)
    gaps = np.full((len(points), 1, 2), np.nan)
    (line,) = ax.plot(*np.concatenate([points, gaps], axis=1).reshape(-1, 2).T, **style)
    return line


def look(index: int) -> dict[str, Any]:
    """Give a series a marker as well as a colour."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
