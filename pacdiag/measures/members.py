"""Which members matter, and how many are needed."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pacdiag._errors import Unavailable, check_count, check_not_negative
from pacdiag._results import Interval, Result
from pacdiag._types import Array, Floats
from pacdiag.losses.choice import choose_loss, residuals
from pacdiag.measures.estimates import estimates, interval_table
from pacdiag.numerics.mixing import log_mixture, relative, vote
from pacdiag.scoring.scores import Scores, column, grouping_of, subset

LOSSES = ("log", "zero_one", "squared")
_MOST_SIZES = 16
_MOST_TRIED = 500


class Mixer:
    """Gives each row's loss for any weighted subset of the members."""

    def __init__(self, scores: Scores, loss: str | None, purpose: str) -> None:
        self.loss, self.grouping = choose_loss(scores, loss, LOSSES), grouping_of(scores)
        if self.loss == "log":
            self._table = column(scores, "log_likelihoods", purpose)
            logs, self._peak = relative(self._table)
            self._ratios = np.exp(logs)
        elif self.loss == "squared":
            self._table = residuals(scores, purpose)
        else:
            self._table = column(scores, "predicted", purpose)
            self._labels = column(scores, "labels", purpose)

    def losses(self, members: Iterable[int], weights: Floats | None = None) -> Floats:
        """``weights`` are those of all members, and are renormalised; by default equal."""
        chosen = np.fromiter(members, np.intp)
        own = np.ones(len(chosen)) if weights is None else weights[chosen]
        own = own / own.sum()
        if self.loss == "squared":
            return np.asarray((own @ self._table[chosen]) ** 2)
        if self.loss == "zero_one":
            return np.asarray(vote(self._table[chosen], own)[0] != self._labels, np.float64)
        mixed = own @ self._ratios[chosen]
        if mixed.min() < 1e-300:  # these members are too far behind the others for ratios
            return -log_mixture(self._table[chosen], own)
        return np.asarray(-self._peak - np.log(mixed))

    def mean(self, members: Iterable[int], weights: Floats | None = None) -> float:
        return float(self.grouping.mean(self.losses(members, weights)))


def difference(first: Array, second: Array) -> Floats:
    """Subtract losses. If both sets hold an infinite one, their means have no difference."""
    if np.isinf(first).any() and np.isinf(second).any():
        return np.full(len(first), math.nan)
    return np.asarray(first - second)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LeaveOneOut(Result):
    """The result of `leave_one_out`.

    Attributes
    ----------
    loss, names, confidence_level
    costs : ndarray, [members]
        The ensemble's loss without the member, minus its loss with it. Negative if it is better
        off without; NaN if the member has all the weight, or the loss is infinite anyway.
    intervals : ndarray, [members, 2]
        Paired and asymptotic, each on its own; NaN where there is none.
    """

    loss: str
    names: tuple[str, ...]
    costs: Floats
    intervals: Floats
    confidence_level: float


def leave_one_out(
    scores: Scores, loss: str | None = None, *, confidence_level: float = 0.95
) -> LeaveOneOut:
    """Measure what the ensemble loses without each member; the rest keep their relative weights.

    ``loss`` is as in `decompose`, so the 0-1 loss is the vote's.

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(means=[[0.0], [4.0]], labels=[1.0])
    >>> pacdiag.leave_one_out(scores).costs
    array([8., 0.])
    """
    mixer = Mixer(scores, loss, "Leaving members out")
    if scores.n_members < 2:
        raise Unavailable("Leaving members out needs two of them; there is one.")
    everyone, rho = np.arange(scores.n_members), scores.weights
    whole = mixer.losses(everyone, rho)
    changes = (
        difference(mixer.losses(rest, rho), whole) if rho[rest].any() else whole * math.nan
        for rest in (np.delete(everyone, m) for m in everyone)
    )
    with np.errstate(invalid="ignore"):
        costs, intervals = interval_table(((mixer.grouping, c) for c in changes), confidence_level)
    return LeaveOneOut(
        loss=mixer.loss,
        names=scores.names,
        costs=costs,
        intervals=intervals,
        confidence_level=confidence_level,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SizeCurve(Result):
    """The result of `size_curve`: one entry a size.

    Attributes
    ----------
    loss : str
    sizes, n_subsets : tuple of int
    mean, lowest, highest : ndarray
        The loss over the subsets tried. This spread comes from the choice of members, and is no
        confidence interval.
    """

    loss: str
    sizes: tuple[int, ...]
    n_subsets: tuple[int, ...]
    mean: Floats
    lowest: Floats
    highest: Floats


def size_curve(
    scores: Scores, loss: str | None = None, *, subsets: int = 50, seed: int = 0
) -> SizeCurve:
    """Measure the loss of equally weighted subsets of the members, by their size.

    Single members, and sizes with at most ``subsets`` subsets, use all; other sizes use that many
    random ones. Beyond 16 members the sizes are spaced geometrically.

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(means=[[0.0], [4.0]], labels=[1.0])
    >>> pacdiag.size_curve(scores).mean
    array([5., 1.])
    """
    mixer, size = Mixer(scores, loss, "The loss by ensemble size"), scores.n_members
    rng, most = np.random.default_rng(seed), check_count("subsets", subsets)
    sizes = list(range(1, size + 1))
    if size > _MOST_SIZES:
        sizes = sorted({round(k) for k in np.geomspace(1, size, _MOST_SIZES)})
    table = []
    for k in sizes:
        chosen: Iterable[Iterable[int]] = itertools.combinations(range(size), k)
        if k > 1 and math.comb(size, k) > most:
            chosen = (rng.choice(size, k, replace=False) for _ in range(most))
        table.append([mixer.mean(members) for members in chosen])
    mean, lowest, highest = np.array([(np.mean(row), min(row), max(row)) for row in table]).T
    return SizeCurve(
        loss=mixer.loss,
        sizes=tuple(sizes),
        n_subsets=tuple(map(len, table)),
        mean=mean,
        lowest=lowest,
        highest=highest,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pruned(Result):
    """The result of `prune`. Its losses are on the half that played no part in the choice.

    Attributes
    ----------
    loss, tolerance, n_examples, confidence_level
    members, names, weights
        The indices and names of those kept, and weights for all members that deploy them.
    exhaustive : bool
        False if the search turned greedy, so that a smaller subset may exist.
    subset_loss, ensemble_loss, cost : float
        ``cost`` is their difference, with its paired interval. It may exceed the tolerance.
    """

    loss: str
    tolerance: float
    members: tuple[int, ...]
    names: tuple[str, ...]
    weights: Floats
    exhaustive: bool
    subset_loss: float
    ensemble_loss: float
    cost: float | None
    cost_interval: Interval | None
    n_examples: int
    confidence_level: float


def prune(
    scores: Scores,
    loss: str | None = None,
    *,
    tolerance: float = 0.01,
    confidence_level: float = 0.95,
) -> Pruned:
    """Find the smallest equally weighted subset whose loss is within a tolerance of the whole's.

    It is chosen on a seeded half of the examples, and scored on the other. The tolerance is in the
    loss's units or, for the squared loss, a share of the ensemble's loss.

    Examples
    --------
    >>> import pacdiag
    >>> means = {"low": [-1.0] * 4, "far": [9.0] * 4, "high": [1.0] * 4}
    >>> pacdiag.prune(pacdiag.score(means=means, labels=[0.0] * 4)).names
    ('low',)
    """
    purpose, tolerance = "Pruning", check_not_negative("tolerance", tolerance)
    loss = choose_loss(scores, loss, LOSSES)
    choosing, scoring = (Mixer(half, loss, purpose) for half in halves(scores, purpose))
    everyone = range(scores.n_members)
    whole = choosing.mean(everyone, scores.weights)
    if whole == math.inf:
        raise Unavailable(f"{purpose} needs an ensemble with a finite loss.")
    enough = whole + tolerance * (whole if loss == "squared" else 1)

    kept: tuple[int, ...] = ()
    weights, exhaustive = scores.weights, True
    for k in range(1, len(everyone)):
        options: Iterable[tuple[int, ...]] = itertools.combinations(everyone, k)
        if k > 1 and math.comb(len(everyone), k) > _MOST_TRIED:
            options, exhaustive = [(*kept, m) for m in everyone if m not in kept], False
        value, kept = min((choosing.mean(option), option) for option in options)
        if value <= enough:
            weights = np.bincount(kept, minlength=len(everyone)) / k
            break
    own, all_ = (scoring.losses(everyone, w) for w in (weights, scores.weights))
    members = np.flatnonzero(weights).tolist()
    return Pruned(
        loss=loss,
        tolerance=tolerance,
        members=tuple(members),
        names=tuple(scores.names[m] for m in members),
        weights=weights,
        exhaustive=exhaustive,
        subset_loss=float(scoring.grouping.mean(own)),
        ensemble_loss=float(scoring.grouping.mean(all_)),
        n_examples=scoring.grouping.count,
        confidence_level=confidence_level,
        **estimates(scoring.grouping, confidence_level, cost=difference(own, all_)),
    )


def halves(scores: Scores, purpose: str) -> list[Scores]:
    grouping = grouping_of(scores)
    if grouping.count < 2:
        raise Unavailable(f"{purpose} needs some examples to choose on, and others to score on.")
    return [subset(scores, rows) for rows in grouping.split(2)]
