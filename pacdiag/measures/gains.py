"""What the best mixture gains over the best member, on the sample and on held-out folds."""

from typing import NamedTuple, Protocol

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.numerics import solvers
from pacdiag.numerics.grouping import Grouping
from pacdiag.numerics.mixing import likelihood_ratios, log_mixture

_FOLDS = 5


class Problem(Protocol):
    """A loss, as far as comparing mixtures with members goes. ``rows`` is a mask, or None."""

    name: str
    grouping: Grouping
    losses: Floats  # [members, examples]

    def fit(self, rows: Array | None, start: Floats | None = None) -> tuple[Floats, float]:
        """Return the optimal weights on some rows, and their optimality gap."""

    def mixed(self, weights: Floats, rows: Array | None) -> Floats:
        """Return the mixture's loss on each of some rows."""


class Log:
    name = "log"

    def __init__(self, log_likelihoods: Floats, grouping: Grouping) -> None:
        self._table, self.grouping = log_likelihoods, grouping
        self._ratios = likelihood_ratios(log_likelihoods)
        self.losses = 0.0 - log_likelihoods

    def fit(self, rows: Array | None, start: Floats | None = None) -> tuple[Floats, float]:
        return solvers.best_mixture(
            _columns(self._ratios, rows), _emphasis(self.grouping, rows), start
        )

    def mixed(self, weights: Floats, rows: Array | None) -> Floats:
        return -log_mixture(_columns(self._table, rows), weights)


class Squared:
    name = "squared"

    def __init__(self, errors: Floats, grouping: Grouping) -> None:
        self._errors, self.grouping = errors, grouping
        self.losses = errors**2

    def fit(self, rows: Array | None, start: Floats | None = None) -> tuple[Floats, float]:
        return solvers.least_squares(_columns(self._errors, rows), _emphasis(self.grouping, rows))

    def mixed(self, weights: Floats, rows: Array | None) -> Floats:
        return np.asarray((weights @ _columns(self._errors, rows)) ** 2)


def _columns(table: Floats, rows: Array | None) -> Floats:
    """Select examples, keeping each member's values contiguous."""
    return table if rows is None else table.compress(rows, axis=-1)


def _emphasis(grouping: Grouping, rows: Array | None) -> Floats | None:
    return None if grouping.emphasis is None else _columns(grouping.emphasis, rows)


class Optimum(NamedTuple):
    best_member: int
    weights: Floats
    optimality_gap: float
    gains: Floats  # of each unit


def optimum(problem: Problem) -> Optimum:
    best = int(problem.grouping.mean(problem.losses).argmin())
    weights, gap = problem.fit(None)
    solvers.warn_unless_converged(gap)
    gains = problem.grouping.means(problem.losses[best] - problem.mixed(weights, None))
    return Optimum(best, weights, gap, gains)


def held_out_gains(problem: Problem, optimal: Floats) -> Floats | None:
    """Return each row's gain, with the weights and the best member chosen on the other folds."""
    grouping, (size, n) = problem.grouping, problem.losses.shape
    if grouping.count < _FOLDS:
        return None
    # Where the optimum may not be unique, starting from all rows' would leak the held-out ones.
    start = optimal if grouping.count > 1000 * size else None
    gains, losses = np.empty(n), grouping.means(problem.losses)
    for fold in np.array_split(grouping.shuffled(), _FOLDS):
        held = grouping.rows_of(fold)
        best = losses.sum(axis=1, where=np.bincount(fold, minlength=grouping.count) == 0).argmin()
        weights, gap = problem.fit(~held, start)
        solvers.warn_unless_converged(gap)
        member, mixture = problem.losses[best, held], problem.mixed(weights, held)
        with np.errstate(invalid="ignore"):  # two infinite losses are a draw
            gains[held] = np.where(member == mixture, 0, member - mixture)
    return gains
