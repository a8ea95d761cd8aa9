"""What the values of columns say about a reading that their names suggest.

Every test here is on a sample of the rows, and is strict enough that chance rarely passes it. So a
small table, or members that are no better than chance, are read by their names alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pacdiag._types import Array
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.given import KnownLabels
from pacdiag.predictions.values import mostly_probabilities

#: So many standard errors from chance count as evidence.
CLEAR = 3.5
#: Fewer rows may lie on one side of another column, or of 0.5, by chance.
TELLING_ROWS = 20
_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Evenly spread rows of a table, without those whose label is ignored."""

    table: Table
    labels: KnownLabels

    @cached_property
    def rows(self) -> Array:
        return sampled_rows(self.table.n_rows, len(self.table), self.labels)

    @cached_property
    def targets(self) -> Array | None:
        """The labels of these rows as finite numbers, if they are. Two classes are 0 and 1."""
        values, seen = self.labels.values, self.labels.seen
        if values is None or seen is None or values.shape != (self.table.n_rows,):
            return None
        if len(seen) == 2:
            return np.asarray(values[self.rows] == seen[1], np.float64)
        if self.labels.are_text or not np.isfinite(seen).all():
            return None
        return values[self.rows].astype(np.float64)

    def column(self, key: str) -> Array:
        return np.asarray(self.table.columns[key].values[self.rows], np.float64)

    def block(self, keys: Sequence[str]) -> Array:
        return np.column_stack([self.column(key) for key in keys])

    def sum_to_one(self, keys: Sequence[str]) -> bool:
        if len(keys) < 2 or any(self.table.columns[key].is_text for key in keys):
            return False
        return mostly_probabilities(self.block(keys))

    def rise_with_class(self, key: str, label: object) -> float:
        """Return by how many standard errors a column is higher in the rows of this class."""
        values = self.labels.values
        if values is None or values.shape != (self.table.n_rows,):
            return 0.0
        return rise(self.column(key), values[self.rows] == label)


def sampled_rows(n_rows: int, n_columns: int, labels: KnownLabels) -> Array:
    """Return the numbers of evenly spread rows that count."""
    rows = np.arange(n_rows)
    ignored = labels.ignored
    if ignored is not None and ignored.shape == rows.shape and not ignored.all():
        rows = rows[~ignored]
    wanted = max(TELLING_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))
    return rows[:: max(1, len(rows) // wanted)]


def standard_ranks(values: Array) -> Array:
    """Return ranks with mean 0 and variance 1. Equal values get equal ranks."""
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray((ranks - ranks.mean()) / (ranks.std() or 1))


def rise(values: Array, other: Array) -> float:
    """Return Spearman's correlation in standard errors, so that chance gives about N(0, 1)."""
    return float(standard_ranks(values) @ standard_ranks(other) / math.sqrt(len(values)))


def never_cross(values: Array, other: Array, share: float = 1.0) -> bool:
    """Say whether one column is above the other in this share of the rows where they differ."""
    above, below = int((values > other).sum()), int((values < other).sum())
    return above + below >= TELLING_ROWS and max(above, below) >= share * (above + below)


def class_rises(scores: Array, indices: Array) -> Array:
    """Return, by [class, column], how many standard errors higher a column is in a class's rows."""
    ranks = np.apply_along_axis(standard_ranks, 0, scores)
    sums = np.zeros((scores.shape[1], scores.shape[1]))
    np.add.at(sums, indices, ranks)
    counts = np.bincount(indices, minlength=len(sums))
    return np.asarray(sums / np.sqrt(counts.clip(1))[:, None])


def better_order(rises: Array) -> list[int] | None:
    """Return the column of each class, if the values clearly speak against the order as it is."""
    # The largest of K chance values is about sqrt(2 log K).
    least = CLEAR + math.sqrt(2 * math.log(len(rises)))
    gains = rises.max(axis=1) - rises.diagonal()
    if gains.max() < least:
        return None
    from scipy.optimize import linear_sum_assignment

    # The bonus keeps in place those classes that have too few rows to tell.
    classes, columns = linear_sum_assignment(rises + np.eye(len(rises)), maximize=True)
    gains = rises[classes, columns] - rises.diagonal()
    is_clear = (gains >= least) & (rises.diagonal() < 1)
    return list(columns.tolist()) if is_clear.any() else None
