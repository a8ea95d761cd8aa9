"""The independent units of a table: its examples or, with ``groups=``, its groups."""

import math

import numpy as np

from pacdiag._types import Array, Floats


class Grouping:
    """Turns terms for each row into terms for each unit. Without groups it changes nothing."""

    def __init__(self, n_rows: int, groups: Array | None = None) -> None:
        self.count, self.codes = n_rows, None
        #: Each row's weight in a mean over units, relative to a plain mean; None if all are 1.
        self.emphasis: Floats | None = None
        if groups is not None:
            _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            if len(sizes) < n_rows:
                self.count, self.codes, self._sizes = len(sizes), codes, sizes
                self.emphasis = n_rows / (len(sizes) * sizes[codes])
                self._order = np.argsort(codes, kind="stable")
                self._starts = np.cumsum(sizes) - sizes

    @property
    def grouped(self) -> bool:
        return self.codes is not None

    def means(self, terms: Array) -> Array:
        """Average the last axis within each unit."""
        if not self.grouped:
            return terms
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.add.reduceat(terms.take(self._order, -1), self._starts, -1, np.float64)
        return np.asarray(sums / self._sizes)

    def mean(self, terms: Array) -> Floats:
        """Average the last axis, with every unit counting equally."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(self.means(terms).mean(axis=-1))

    def log_means(self, logs: Floats) -> Floats:
        """Return the logarithm of ``means(exp(logs))``, for logs below infinity."""
        peaks = np.maximum.reduceat(logs.take(self._order, -1), self._starts, -1)
        peaks[peaks == -math.inf] = 0
        with np.errstate(divide="ignore", under="ignore"):
            return np.asarray(peaks + np.log(self.means(np.exp(logs - peaks[..., self.codes]))))

    def rows_of(self, chosen: Array) -> Array:
        """Return a mask of the rows of the listed units."""
        mask = np.zeros(self.count, bool)
        mask[chosen] = True
        return mask if self.codes is None else mask[self.codes]

    def split(self, fraction: int) -> list[Array]:
        """Return the rows of one in ``fraction`` of the units, and those of the rest."""
        parts = np.split(self.shuffled(), [self.count // fraction])
        return [np.flatnonzero(self.rows_of(part)) for part in parts]

    def shuffled(self) -> Array:
        """Return the units in an order that does not look at the data."""
        return np.random.default_rng(0).permutation(self.count)
