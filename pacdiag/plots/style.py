"""What all figures share: colours, axes, users' names, and what they accept."""

import io
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, ScalarFormatter

from pacdiag._errors import InputError, Unavailable
from pacdiag._types import Floats
from pacdiag._words import printable
from pacdiag.report.diagnose import diagnose
from pacdiag.report.report import Report
from pacdiag.scoring.scores import Scores

#: Okabe and Ito's palette, which stays distinct under colour blindness, without its pale yellow.
BLUE, RED, GREEN, PINK, ORANGE, SKY = COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9",
)  # fmt: skip
GREY, PALE = "#555555", "#BBBBBB"
MARKERS = "os^Dv<P>X"
UNITS = {
    "log": "log loss (nats)",
    "squared": "squared error (label units²)",
    "zero_one": "error rate of the vote",
}
#: With more rows than this, only some are named.
MOST_NAMED = 20
_LONGEST = 26
_WIDE_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Hiragino Sans", "Microsoft YaHei",
    "Malgun Gothic", "Arial Unicode MS", "Noto Sans Devanagari", "Noto Sans Thai", "Nirmala UI",
)  # fmt: skip

_R = TypeVar("_R")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, as pyplot's figures do."""
        self.savefig(stream := io.BytesIO(), format="png", dpi=110)
        return stream.getvalue()


def axes(ax: Axes | None, x: str = "", y: str = "") -> Axes:
    ax = _Figure((5.6, 4.0), layout="constrained").add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=x, ylabel=y)
    return ax


def plain(name: object, among: Sequence[object] = ()) -> str:
    """Return a name that matplotlib shows as it is, shortened but distinct ``among`` others."""
    texts = {printable(str(each)) for each in (name, *among)}
    text = printable(str(name))
    if len(text) > _LONGEST:
        shared = next(
            (i for i, own in enumerate(zip(*texts, strict=False)) if len(set(own)) > 1), 0
        )
        ways = (
            lambda t: f"{t[: _LONGEST // 2]}…{t[1 - _LONGEST // 2 :]}",
            lambda t: "…" * (shared > 8) + t[max(shared - 8, 0) :][: _LONGEST - 2] + "…",
        )
        text = next((way(text) for way in ways if len(set(map(way, texts))) == len(texts)), text)
    return text.replace("$", r"\$")


def fonts(texts: Sequence[str]) -> list[str]:
    """Return the user's font and, for other scripts, whichever fallbacks are installed."""
    if all(text.isascii() for text in texts):
        return list(rcParams["font.family"])
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [*rcParams["font.family"], *(name for name in _WIDE_FONTS if name in installed)]


def name_ticks(axis: Axis, names: Sequence[object], most: int = MOST_NAMED, **text: Any) -> None:
    shown = range(0, len(names), -(-len(names) // most))
    labels = [plain(names[i], names) for i in shown]
    axis.set_ticks(list(shown), labels, fontsize="small", fontfamily=fonts(labels), **text)


def name_points(ax: Axes, names: Sequence[object], points: Floats) -> None:
    """Name a few points, each on its side towards the middle, and apart from the others' names."""
    if len(names) > 12:
        return
    ax.autoscale_view()
    taken: list[Floats] = []
    for name, point in zip(names, points, strict=True):
        if not np.isfinite(point).all():
            continue
        place = ax.transLimits.transform(point)
        left = place[0] > 0.5
        spot = place + np.array([-0.02 if left else 0.02, -0.045 if place[1] > 0.9 else 0.045])
        step = np.array([0, -0.055 if place[1] > 0.5 else 0.055])
        while any((abs(spot - other) < (0.3, 0.05)).all() for other in taken):
            spot = spot + step
        taken.append(spot)
        ax.annotate(
            text := plain(name, names),
            tuple(point),
            tuple(spot),
            textcoords="axes fraction",
            ha="right" if left else "left",
            va="center",
            fontsize="small",
            fontfamily=fonts([text]),
            arrowprops={"arrowstyle": "-", "color": PALE, "shrinkA": 0}
            if abs(spot - place)[1] > 0.06
            else None,
        )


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
    for axis in sides:
        axis.set_major_formatter(PercentFormatter(1))


def dots(ax: Axes, names: Sequence[object], values: Any, intervals: Any = None) -> None:
    """Draw a named row for each value, from the top down, and say where one is not finite."""
    values, rows = np.array(values, np.float64), np.arange(len(names))
    finite, few = np.isfinite(values), len(names) <= 2 * MOST_NAMED
    if intervals is not None:
        ends = np.array([(None, None) if pair is None else pair for pair in intervals], np.float64)
        ax.hlines(rows, *ends.T, color=BLUE if few else SKY, linewidth=1.5 if few else 0.8)
    ax.plot(values[finite], rows[finite], "o", color=BLUE, markersize=6 if few else 2)
    for row in rows[~finite] if few else ():
        word = "undefined" if np.isnan(values[row]) else "infinite"
        ax.text(
            0.99, row, word, transform=ax.get_yaxis_transform(), ha="right", va="center", color=GREY
        )
    if not few and not finite.all():
        ax.set_title(
            f"{(~finite).sum()} infinite or undefined values are not shown", fontsize="small"
        )
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.locator_params("x", nbins=5)


def scores_of(source: object) -> Scores:
    if isinstance(source, Report):
        if source._scores is None:
            raise Unavailable("This figure needs the examples, which a stored report lacks.")
        return source._scores
    if not isinstance(source, Scores):
        raise InputError(f"This figure cannot be drawn from a {type(source).__name__}.")
    return source


def report_of(source: object) -> Report:
    return source if isinstance(source, Report) else diagnose(scores_of(source))


def result_of(source: object, kind: type[_R], measure: Callable[[Scores], _R]) -> _R:
    return source if isinstance(source, kind) else measure(scores_of(source))


def look(index: int) -> dict[str, Any]:
    """Give a series a marker as well as a colour."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}
