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
    z = upper_quantile((1 - check_fraction("confidence_level", confidence_level)) / 2)
    fields: dict[str, Any] = {}
    for name, rows in terms.items():
        values = None if rows is None else grouping.means(rows)
        value = fields[name] = None if values is None else mean(values)
        error = None if values is None else standard_error(values)
        fields[f"{name}_interval"] = (
            None
            if value is None or error is None
            else Interval(value - z * error, value + z * error)
        )
    return fields


def interval_table(
    parts: Iterable[tuple[Grouping, Array]], confidence_level: float
) -> tuple[Floats, Floats]:
    """Return the mean of each set of terms, and the intervals as [sets, 2]. Undefined is NaN."""
    found = [estimates(grouping, confidence_level, x=terms) for grouping, terms in parts]
    intervals = np.array([each["x_interval"] or (None, None) for each in found], np.float64)
    return np.array([each["x"] for each in found], np.float64), intervals.reshape(-1, 2)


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
