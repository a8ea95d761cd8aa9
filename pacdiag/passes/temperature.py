"""Members at other temperatures: further passes over the class scores.

A temperature T divides the logits. The code works with b = 1 / T, in which the log-likelihood
is concave.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.numerics.mixing import SMOOTHING, smooth
from pacdiag.passes.tile import Tile, class_sum, map_class_tiles
from pacdiag.predictions.predictions import Predictions

LOWEST, HIGHEST = 0.01, 100.0  # the range of T, and so also of b
_PRECISION = 1e-6
_MOST_PASSES = 100
#: The curvature bounds the maximum up to a `Point.reach` of 1; the rest is for rounding.
_MOST_REACH = 0.9
#: Masks such as -1e30 stand for -inf, and their squares would overflow.
_MASKED = 1e15


class Point(NamedTuple):
    """A member's summed log-likelihood at b, with its first two derivatives."""

    b: float
    value: float
    slope: float
    curvature: float
    spread: float  # the widest range of the logits of an example

    @property
    def step(self) -> float:
        """Newton's step."""
        return -self.slope / self.curvature if self.curvature < 0 else math.inf

    @property
    def reach(self) -> float:
        """Bound the change, over Newton's step, in the logarithm of the curvature.

        The curvature is minus a sum of variances of logits, and its derivative minus the sum of
        their third central moments. Each of those is at most the spread times the variance.
        """
        return self.spread * abs(self.step) if self.curvature < 0 else math.inf


def _log_scores(tile: Tile, m: int) -> tuple[Array, float]:
    """Return log-probabilities, shifted to a maximum of 0, and their spread.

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
    if (spread := -float(logs.min())) <= _MASKED:
        return logs, spread
    hard = logs.min(axis=0) < -_MASKED
    part = logs[:, hard].astype(np.float64)
    part = smooth(part - np.log(class_sum(np.exp(part))), tile.n_classes)
    logs[:, hard] = part - part.max(axis=0)
    return logs, -float(logs.min())


def _moments(tile: Tile, m: int, b: float, sums: Floats) -> float:
    """Fill ``sums``, [4, rows], and return the spread.

    With z from `_log_scores` and x = exp(b z), they are the label's z and the sums over classes
    of x, x z and x z**2.
    """
    if tile.compiles(m) and tile.predictions.kinds[m] == "logits":
        spread = tile.compiled_moments(tile.block(m), b, sums)
        if spread <= _MASKED:
            return spread
    logs, spread = _log_scores(tile, m)
    if tile.compiles(m):
        return tile.compiled_moments(logs.T, b, sums)
    sums[0] = tile.flat(logs).take(tile.at_label)
    terms = np.multiply(logs, b, out=tile.buffer("work", logs.dtype))
    class_sum(np.exp(terms, out=terms), out=sums[1])
    class_sum(np.multiply(terms, logs, out=terms), out=sums[2])
    class_sum(np.multiply(terms, logs, out=terms), out=sums[3])
    return spread


def _evaluate(
    predictions: Predictions,
    examples: Array,
    members: Sequence[int],
    inverses: Sequence[float],
    out: Floats | None = None,
) -> list[Point]:
    """Make one pass, with each listed member at its own b. ``out`` gets the log-likelihoods."""

    def work(tile: Tile, rows: slice) -> Floats:
        found, sums = np.empty((len(members), 4)), np.empty((4, tile.size))
        at_label, total, mean, square = sums
        for slot, (m, b) in enumerate(zip(members, inverses, strict=True)):
            found[slot, 3] = _moments(tile, m, b, sums)
            sums[2:] /= total
            values = b * at_label - np.log(total)
            found[slot, :3] = values.sum(), (at_label - mean).sum(), (mean**2 - square).sum()
            if out is not None:
                out[slot, rows] = values
        return found

    tiles = np.array(map_class_tiles(work, predictions, examples))
    columns = np.column_stack([inverses, tiles[..., :3].sum(axis=0), tiles[..., 3].max(axis=0)])
    return [Point(*map(float, row)) for row in columns]


class _Search:
    """Newton's method for one member's b, safeguarded by a bracket.

    SciPy's root finders take one function at a time; here all members share each pass, and a
    search can be dropped as soon as its ``ceiling`` shows that it cannot win.
    """

    def __init__(self, start: Point, racing: bool) -> None:
        self.racing = racing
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

    def _bracket(self) -> tuple[float, float]:
        return self.below.b if self.below else LOWEST, self.above.b if self.above else HIGHEST

    def answer(self) -> tuple[float, float] | None:
        """Return the best b and its value, once they are known."""
        last, (low, high) = self.last, self._bracket()
        step, tolerance = last.step, _PRECISION * last.b
        # Where the reach is small, Newton's step misses by about half that share of itself.
        if last.reach < 0.1 and last.reach * abs(step) <= tolerance and low < last.b + step < high:
            return last.b + step, last.value + last.slope * step / 2
        return (last.b, last.value) if min(abs(step), high - low) <= tolerance else None

    def proposal(self) -> float:
        """Return the next b to try."""
        last, (low, high) = self.last, self._bracket()
        bracketed = self.below and self.above
        # Overshooting on purpose closes the bracket, which `ceiling` needs beyond its reach.
        overshoot = self.racing and not bracketed and last.reach >= _MOST_REACH
        b = last.b + (1.5 if overshoot else 1) * last.step
        if low < b < high and abs(math.log(b / last.b)) < self.moves[-2] / 2:
            return b
        if bracketed:
            return math.sqrt(low * high)
        return min(high, 4 * last.b) if self.below else max(low, last.b / 4)

    def ceiling(self) -> float:
        """Bound the maximum from above.

        At a distance t, the curvature keeps at least exp(-spread t) of its size. Integrating that
        twice bounds the gain by (1/2 + reach/6 + reach**2/12 + ...) slope step, which is under
        slope step. Out of reach, a concave function still lies under its tangents.
        """
        last, left, right = self.last, self.below, self.above
        if last.reach < _MOST_REACH:
            return last.value + last.slope * last.step
        if left and right:
            rise = right.value - left.value - right.slope * (right.b - left.b)
            return left.value + left.slope * rise / (left.slope - right.slope)
        edge = HIGHEST if left else LOWEST
        return last.value + last.slope * (edge - last.b)


def _maximise(
    predictions: Predictions, examples: Array, starts: Sequence[Point], only_best: bool
) -> list[tuple[float, float]]:
    """Return each member's best b and its value; with ``only_best``, losers stop early."""
    searches = [_Search(start, only_best) for start in starts]
    best = max(start.value for start in starts)
    for _ in range(_MOST_PASSES):
        wanted = {
            m: search.proposal()
            for m, search in enumerate(searches)
            if not search.answer() and not (only_best and search.ceiling() < best)
        }
        if not wanted:
            return [search.answer() or (search.last.b, search.last.value) for search in searches]
        points = _evaluate(predictions, examples, list(wanted), list(wanted.values()))
        for m, point in zip(wanted, points, strict=True):
            searches[m].record(point)
            best = max(best, point.value)
    raise RuntimeError("The search for temperatures did not converge. Please report this.")


def fit_temperatures(predictions: Predictions, examples: Array) -> Floats:
    """Return each member's temperature of least log loss on the listed examples."""
    members = range(len(predictions.names))
    starts = _evaluate(predictions, examples, members, [1.0] * len(members))
    return np.array([1 / b for b, _ in _maximise(predictions, examples, starts, False)])


def tempered(
    predictions: Predictions, examples: Array, temperatures: Floats
) -> tuple[Floats, float]:
    """Return log-likelihoods at these temperatures, [members, examples].

    Also returns the highest summed log-likelihood of any member at any temperature.
    """
    out = np.empty((len(temperatures), len(examples)))
    starts = _evaluate(predictions, examples, range(len(out)), (1 / temperatures).tolist(), out)
    ends = _maximise(predictions, examples, starts, True)
    return out, max([start.value for start in starts] + [value for _, value in ends])
