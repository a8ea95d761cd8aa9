"""Means of per-example terms, with their normal intervals."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np

from pacdiag._errors import Unavailable, check_fraction
from pacdiag._results import Interval
from pacdiag._types import Array, Floats
from pacdiag.numerics.grouping import Grouping
from pacdiag.scoring.scores import Scores, grouping_of, subset


def upper_quantile(tail: float) -> float:
    """Return z with P(Z > z) = tail."""
    return -NormalDist().inv_cdf(tail)


def two_sided_quantile(confidence_level: float) -> float:
    """Validate a level, and return z with P(|Z| <= z) = level."""
    return upper_quantile((1 - check_fraction("confidence_level", confidence_level)) / 2)


def mean(terms: Array) -> float | None:
    """Return the mean, or None where it is undefined, as for inf - inf."""
    with np.errstate(invalid="ignore", over="ignore"):
        value = float(np.mean(terms, dtype=np.float64)) + 0.0  # never -0.0
    return None if math.isnan(value) else value


def standard_error(terms: Array) -> float | None:
    """Return sd / sqrt(n), or None with one example or an infinite term."""
    if len(terms) < 2:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        error = float(np.std(terms, ddof=1, dtype=np.float64)) / math.sqrt(len(terms))
    return error if math.isfinite(error) else None


def estimates(grouping: Grouping, confidence_level: float, **terms: Array | None) -> dict[str, Any]:
    """Return the fields ``x`` and ``x_interval`` of a result, for each ``x=terms``."""
    z = two_sided_quantile(confidence_level)
    fields: dict[str, Any] = {}
    for name, rows in terms.items():
        estimate = (None, None) if rows is None else _mean_and_interval(grouping.means(rows), z)
        fields[name], fields[f"{name}_interval"] = estimate
    return fields


def interval_table(
    parts: Iterable[tuple[Grouping, Array]], confidence_level: float
) -> tuple[Floats, Floats]:
    """Return the mean of each set of terms, and the intervals as [sets, 2]. Undefined is NaN."""
    z, means, intervals = two_sided_quantile(confidence_level), [], []
    for grouping, terms in parts:
        value, interval = _mean_and_interval(grouping.means(terms), z)
        means.append(value)
        intervals.append(interval or (None, None))
    return np.array(means, np.float64), np.array(intervals, np.float64).reshape(-1, 2)


def _mean_and_interval(terms: Array, z: float) -> tuple[float | None, Interval | None]:
    value, error = mean(terms), standard_error(terms)
    if value is None or error is None:
        return value, None
    return value, Interval(value - z * error, value + z * error)


def difference(first: Array, second: Array) -> Floats:
    """Subtract losses. If both sets hold an infinite one, their means have no difference."""
    if np.isinf(first).any() and np.isinf(second).any():
        return np.full(len(first), math.nan)
    return np.asarray(first - second)


def halves(scores: Scores, needed_for: str) -> list[Scores]:
    """Split a table by a seeded order: one half to choose on, and one to estimate on."""
    grouping = grouping_of(scores)
    if grouping.count < 2:
        raise Unavailable(
            f"{needed_for} needs some examples to choose on, and others to score on.",
            code="too_few_examples",
        )
    return [subset(scores, rows) for rows in grouping.split(2)]
