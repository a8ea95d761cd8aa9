"""The search for members' best temperatures, in as few passes as possible.

The code works with b = 1 / T, in which the log-likelihood is concave. SciPy's root finders take
one function at a time. Here all members share each pass, and a member is dropped as soon as it is
known well enough.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.passes.moments import Point, evaluate
from pacdiag.predictions.predictions import Predictions

LOWEST, HIGHEST = 0.01, 100.0  # the range of T, and so also of b
#: A fitted b is good to this share of itself.
_PRECISION = 1e-6
#: The highest log-likelihood is overestimated by at most about this much, in nats.
_SLACK = 1e-6
#: The curvature bounds the maximum up to a reach of 1; the rest is for rounding.
_MOST_REACH = 0.9
_MOST_PASSES = 100

#: A fit starts from a rough one on one example in this many, if that leaves enough examples to
#: be a guide, and enough values per member to cost more than Python's overhead.
_THINNING = 8
_LEAST_GUIDING_EXAMPLES = 128
_LEAST_GUIDING_VALUES = 10_000
#: A rough fit ends with a step of at most this share of b, which misses by about its cube.
_ROUGH_STEP = 0.25


class _Search:
    """Halley's method for one member's b, safeguarded by a bracket.

    ``step`` is Newton's step from the last point. Over a distance t, an example's variance changes
    by a factor of at most exp(range * t), since its derivative, the third central moment, is at
    most the range of the logits times the variance. By Jensen's inequality the whole curvature
    therefore keeps at least exp(-spread * t) of its size. ``reach`` is that exponent at ``step``.
    """

    def __init__(self, start: Point) -> None:
        self._below: Point | None = None
        self._above: Point | None = None
        self._moves = [math.inf, math.inf]  # in ln b
        self._best_seen = -math.inf
        self._move_to(start)

    def record(self, point: Point) -> None:
        self._moves.append(abs(math.log(point.b / self.last.b)))
        self._move_to(point)

    def _move_to(self, point: Point) -> None:
        self.last = point
        self._best_seen = max(self._best_seen, point.value)
        self.step = self.reach = self._halley_step = math.inf
        if point.curvature < 0:
            self.step = -point.slope / point.curvature
            self.reach = point.spread * abs(self.step)
            bend = 1 + self.step * point.third / (2 * point.curvature)
            self._halley_step = self.step / min(max(bend, 0.5), 2)
        if point.slope >= 0:  # exactly 0 is underflow, on the way to certainty
            self._below = point
        else:
            self._above = point

    def _bracket(self) -> tuple[float, float]:
        return self._below.b if self._below else LOWEST, self._above.b if self._above else HIGHEST

    def is_pinned(self) -> bool:
        """Say whether the bracket is too narrow to search any further."""
        low, high = self._bracket()
        return high - low <= _PRECISION * self.last.b

    def answer(self, *, rough: bool) -> float | None:
        """Return the best b, once it is known."""
        b, (low, high) = self.last.b, self._bracket()
        if rough:
            is_close = abs(self.step) <= _ROUGH_STEP * b
        else:  # where the reach is small, Halley's step misses by under reach**2 of itself
            is_close = self.reach < 0.1 and self.reach**2 * abs(self.step) <= _PRECISION * b
        if is_close and low < b + self._halley_step < high:
            return b + self._halley_step
        if abs(self.step) <= _PRECISION * b or self.is_pinned():
            return b
        return None

    def proposal(self, *, for_ceiling: bool = False) -> float:
        """Return the next b to try."""
        last, (low, high) = self.last, self._bracket()
        bracketed = self._below is not None and self._above is not None
        step = self._halley_step
        if for_ceiling and self.reach >= _MOST_REACH:
            # Out of reach, `ceiling` needs points on both sides, so this overshoots on purpose.
            length = abs(step) if bracketed else 1.5 * abs(step)
            step = math.copysign(max(length, _PRECISION * last.b / 2), step)
        b = last.b + step
        if low < b < high and abs(math.log(b / last.b)) < self._moves[-2] / 2:
            return b
        if bracketed:
            return math.sqrt(low * high)
        return min(high, 4 * last.b) if self._below else max(low, last.b / 4)

    def estimate(self) -> float:
        """Return a value that the maximum can be expected to reach."""
        last, (low, high) = self.last, self._bracket()
        if self.reach >= _MOST_REACH or not low < last.b + self.step < high:
            return self._best_seen
        return max(last.value + last.slope * self.step * (1 - self.reach) / 2, self._best_seen)

    def ceiling(self) -> float:
        """Bound the maximum from above.

        A concave function lies under its tangents. Within reach, integrating the least curvature
        twice also bounds the gain by (1/2 + reach/6 + reach**2/12 + ...) slope step, which is
        at most (1 + reach) / 2 times slope step.
        """
        last, left, right = self.last, self._below, self._above
        if left and right:
            rise = right.value - left.value - right.slope * (right.b - left.b)
            bound = left.value + left.slope * rise / (left.slope - right.slope)
        else:
            bound = last.value + last.slope * ((HIGHEST if left else LOWEST) - last.b)
        if self.reach < _MOST_REACH:
            bound = min(bound, last.value + last.slope * self.step * (1 + self.reach) / 2)
        return max(bound, self._best_seen)  # rounding can put a value above the bound


def _advance(
    predictions: Predictions,
    examples: Array,
    searches: Sequence[_Search],
    proposals: Callable[[], dict[int, float]],
) -> None:
    """Evaluate the b that is proposed for each member, one pass at a time, until there is none."""
    for _ in range(_MOST_PASSES):
        if not (wanted := proposals()):
            return
        points = evaluate(predictions, examples, list(wanted), list(wanted.values()))
        for m, point in zip(wanted, points, strict=True):
            searches[m].record(point)
    raise RuntimeError("The search for temperatures did not converge. Please report this.")


def fit_temperatures(predictions: Predictions, examples: Array) -> Floats:
    """Return each member's temperature of least log loss on the listed examples.

    This usually reads those examples two or three times.
    """
    return np.array([1 / b for b in _fit(predictions, examples, rough=False)])


def _fit(predictions: Predictions, examples: Array, *, rough: bool) -> list[float]:
    starts = _starts(predictions, examples)
    searches = [_Search(p) for p in evaluate(predictions, examples, range(len(starts)), starts)]

    def proposals() -> dict[int, float]:
        return {
            m: search.proposal()
            for m, search in enumerate(searches)
            if search.answer(rough=rough) is None
        }

    _advance(predictions, examples, searches, proposals)
    return [search.answer(rough=rough) or search.last.b for search in searches]


def _starts(predictions: Predictions, examples: Array) -> list[float]:
    assert predictions.n_classes is not None
    guides = examples[::_THINNING]
    if len(guides) < max(_LEAST_GUIDING_EXAMPLES, _LEAST_GUIDING_VALUES / predictions.n_classes):
        return [1.0] * len(predictions.names)
    # A b at the end of the range mostly means that these few examples hold no error.
    return [b if LOWEST < b < HIGHEST else 1.0 for b in _fit(predictions, guides, rough=True)]


def tempered(
    predictions: Predictions, examples: Array, temperatures: Floats
) -> tuple[Floats, float]:
    """Return log-likelihoods at these temperatures, [members, examples].

    Also returns a tight upper bound on the summed log-likelihood of any member at any temperature.
    This reads the listed examples once, and again for the few members that may be the best.
    """
    table = np.empty((len(temperatures), len(examples)))
    members, inverses = range(len(table)), (1 / temperatures).tolist()
    starts = evaluate(predictions, examples, members, inverses, third=False, out=table)
    searches = [_Search(start) for start in starts]

    def proposals() -> dict[int, float]:
        # The estimates only choose whose ceiling to lower: the result is a ceiling in any case.
        target = max(search.estimate() for search in searches) + _SLACK
        return {
            m: search.proposal(for_ceiling=True)
            for m, search in enumerate(searches)
            if search.ceiling() > target and not search.is_pinned()
        }

    _advance(predictions, examples, searches, proposals)
    return table, max(search.ceiling() for search in searches)
