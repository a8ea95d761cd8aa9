"""Members at other temperatures: further passes over the class scores.

A temperature T divides the logits. The code works with b = 1 / T, in which the log-likelihood
is concave.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.inputs.predictions import Predictions
from pacdiag.scoring.mixing import SMOOTHING, smooth
from pacdiag.scoring.tile import Tile, class_sum, map_class_tiles

LOWEST, HIGHEST = 0.01, 100.0  # the range of T, and so also of b
_PRECISION = 1e-6
_MOST_PASSES = 100


class Point(NamedTuple):
    """A member's summed log-likelihood at b, with its first two derivatives."""

    b: float
    value: float
    slope: float
    curvature: float


def _log_scores(tile: Tile, m: int) -> Array:
    """Return log-probabilities, shifted to a maximum of 0.

    No temperature can lift a hard zero. Where a member's other probabilities go far below what
    smoothing would add, its zeros are underflow, and become half its least positive value:
    smoothing would erase the tail that a temperature needs, and mixing would then seem to help.
    Elsewhere, as for a forest, rows that hold a zero are smoothed. Neither looks at the labels.
    """
    scores = tile.read(m)
    logs = tile.buffer("logs", scores.dtype)
    if tile.predictions.kinds[m] == "probs":
        scores = np.log(scores, out=logs)
        if logs.min() == -math.inf:
            least = tile.predictions._least_positive[m]
            if least < SMOOTHING / tile.n_classes / 10:
                logs[np.isneginf(logs)] = math.log(least) - math.log(2)
    np.subtract(scores, scores.max(axis=0), out=logs)
    # Masks such as -1e30 stand for -inf, and their squares would overflow.
    if logs.min() < -1e15:
        hard = logs.min(axis=0) < -1e15
        part = logs[:, hard].astype(np.float64)
        part = smooth(part - np.log(class_sum(np.exp(part))), tile.n_classes)
        logs[:, hard] = part - part.max(axis=0)
    return logs


def _evaluate(
    predictions: Predictions,
    examples: Array,
    members: Sequence[int],
    inverses: Sequence[float],
    out: Floats | None = None,
) -> list[Point]:
    """Make one pass, with each listed member at its own b. ``out`` gets the log-likelihoods."""

    def work(tile: Tile, rows: slice) -> Floats:
        sums = np.empty((len(members), 3))
        for slot, (m, b) in enumerate(zip(members, inverses, strict=True)):
            logs = _log_scores(tile, m)
            terms = np.multiply(logs, b, out=tile.buffer("work", logs.dtype))
            total = class_sum(np.exp(terms, out=terms))
            mean = class_sum(np.multiply(terms, logs, out=terms)) / total
            square = class_sum(np.multiply(terms, logs, out=terms)) / total
            at_label = tile.flat(logs).take(tile.at_label).astype(np.float64)
            values = b * at_label - np.log(total)
            sums[slot] = values.sum(), (at_label - mean).sum(), (mean**2 - square).sum()
            if out is not None:
                out[slot, rows] = values
        return sums

    sums = np.sum(map_class_tiles(work, predictions, examples), axis=0)
    return [Point(b, *map(float, row)) for b, row in zip(inverses, sums, strict=True)]


class _Search:
    """Newton's method for one member's b, safeguarded by a bracket.

    SciPy's root finders take one function at a time; here all members share each pass, and a
    search can be dropped as soon as its ``ceiling`` shows that it cannot win.
    """

    def __init__(self, start: Point) -> None:
        self.below: Point | None = None
        self.above: Point | None = None
        self.last = start
        self.moves = [math.inf, math.inf]
        self.record(start)

    def record(self, point: Point) -> None:
        if point is not self.last:
            self.moves.append(abs(math.log(point.b / self.last.b)))
        self.last = point
        if point.slope >= 0:  # exactly 0 is underflow, on the way to certainty
            self.below = point
        else:
            self.above = point

    def proposal(self) -> float | None:
        """Return the next b to try, or None once the last one is the answer."""
        last = self.last
        low = self.below.b if self.below else LOWEST
        high = self.above.b if self.above else HIGHEST
        step = -last.slope / last.curvature if last.curvature < 0 else math.inf
        if min(abs(step), high - low) <= _PRECISION * last.b:
            return None
        bracketed = self.below and self.above
        # Overshooting on purpose closes the bracket, which `ceiling` needs.
        b = last.b + (step if bracketed else 1.5 * step)
        if low < b < high and abs(math.log(b / last.b)) < self.moves[-2] / 2:
            return b
        if bracketed:
            return math.sqrt(low * high)
        return min(high, 4 * last.b) if self.below else max(low, last.b / 4)

    def ceiling(self) -> float:
        """Bound the maximum from above: a concave function lies under its tangents."""
        left, right = self.below, self.above
        if left and right:
            rise = right.value - left.value - right.slope * (right.b - left.b)
            return left.value + left.slope * rise / (left.slope - right.slope)
        edge = HIGHEST if left else LOWEST
        return self.last.value + self.last.slope * (edge - self.last.b)


def _maximise(
    predictions: Predictions, examples: Array, starts: Sequence[Point], only_best: bool
) -> list[Point]:
    searches = [_Search(start) for start in starts]
    best = max(start.value for start in starts)
    for _ in range(_MOST_PASSES):
        wanted = {
            m: b
            for m, search in enumerate(searches)
            if (b := search.proposal()) and not (only_best and search.ceiling() < best)
        }
        if not wanted:
            return [search.last for search in searches]
        points = _evaluate(predictions, examples, list(wanted), list(wanted.values()))
        for m, point in zip(wanted, points, strict=True):
            searches[m].record(point)
            best = max(best, point.value)
    raise RuntimeError("The search for temperatures did not converge. Please report this.")


def fit_temperatures(predictions: Predictions, examples: Array) -> Floats:
    """Return each member's temperature of least log loss on the listed examples."""
    members = range(len(predictions.names))
    starts = _evaluate(predictions, examples, members, [1.0] * len(members))
    return np.array([1 / point.b for point in _maximise(predictions, examples, starts, False)])


def tempered(
    predictions: Predictions, examples: Array, temperatures: Floats
) -> tuple[Floats, float]:
    """Return log-likelihoods at these temperatures, [members, examples].

    Also returns the highest summed log-likelihood of any member at any temperature.
    """
    out = np.empty((len(temperatures), len(examples)))
    starts = _evaluate(predictions, examples, range(len(out)), (1 / temperatures).tolist(), out)
    ends = _maximise(predictions, examples, starts, True)
    return out, max(point.value for point in (*starts, *ends))
