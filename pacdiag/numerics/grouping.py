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

    @property
    def shares(self) -> Floats:
        """Each row's weight in a mean over units. They sum to 1."""
        emphasis = np.ones(self.count) if self.emphasis is None else self.emphasis
        return emphasis / len(emphasis)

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

    def on_rows(self, unit_values: Array) -> Array:
        """Give each row the value of its unit."""
        return unit_values if self.codes is None else unit_values[self.codes]

    def split(self, fraction: int) -> list[Array]:
        """Return the rows of one in ``fraction`` of the units, and those of the rest."""
        chosen = np.zeros(self.count, bool)
        chosen[self.shuffled()[: self.count // fraction]] = True
        return [np.flatnonzero(self.on_rows(mask)) for mask in (chosen, ~chosen)]

    def folds(self, n_folds: int) -> Array:
        """Return the number of each unit's fold. The folds differ in size by one at most."""
        numbers = np.empty(self.count, np.intp)
        for fold, units in enumerate(np.array_split(self.shuffled(), n_folds)):
            numbers[units] = fold
        return numbers

    def shuffled(self) -> Array:
        """Return the units in an order that does not look at the data."""
        return np.random.default_rng(0).permutation(self.count)
