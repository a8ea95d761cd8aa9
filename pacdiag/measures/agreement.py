"""How the members' predictions agree with each other and with the labels."""

import math

import numpy as np

from pacdiag._errors import Unavailable
from pacdiag._types import Array
from pacdiag.numerics.tiling import per_example
from pacdiag.scoring.scores import Scores, column, grouping_of

_LEAST_FOR_CHANCE = 100
_STANDARD_ERRORS = 3
_LEAST_FOR_CONSTANT = 10


def disagreement(scores: Scores) -> float:
    """Return how often two different members predict different classes, over all pairs."""
    predicted, size = column(scores, "predicted", "Disagreement"), scores.n_members
    if size < 2:
        raise Unavailable(
            "Disagreement needs a pair of members; there is one.", code="too_few_members"
        )

    def agreeing_pairs(tile: Array) -> list[Array]:
        votes, place = np.sort(tile.T, axis=1), np.arange(1, size)
        # Sorted, each vote agrees with those since the start of its run.
        starts = np.maximum.accumulate((votes[:, 1:] != votes[:, :-1]) * place, axis=1)
        return [(place - starts).sum(axis=1)]

    pairs = per_example(agreeing_pairs, predicted)[0]
    return float(1 - grouping_of(scores).mean(pairs) / math.comb(size, 2))


def members_at_chance(scores: Scores) -> list[str]:
    """Name the members that are right about as often as they would be with shuffled rows."""
    n = scores.n_examples
    if scores.predicted is None or scores.labels is None or n < _LEAST_FOR_CHANCE:
        return []
    classes, counts = np.unique(scores.labels, return_counts=True)
    if len(classes) == 1:  # as where the right choice always comes first: shuffling changes nothing
        return []
    names = []
    for name, predicted in zip(scores.names, scores.predicted, strict=True):
        named, named_counts = np.unique(predicted, return_counts=True)
        _, in_labels, in_named = np.intersect1d(classes, named, return_indices=True)
        chance = float(counts[in_labels] / n @ (named_counts[in_named] / n))
        margin = _STANDARD_ERRORS * math.sqrt(chance * max(1 - chance, 0) / n)
        # Where one class dominates, a good member may seldom predict another: accuracy is no guide.
        if chance < 0.7 and (predicted == scores.labels).mean() <= chance + margin:
            names.append(name)
    return names


def members_worse_than_constant(scores: Scores) -> list[str]:
    """Name the regression members whose squared error clearly exceeds that of the mean target."""
    if scores.means is None or scores.labels is None or scores.out_of_bag is not None:
        return []
    targets, grouping = scores.labels, grouping_of(scores)
    if grouping.count < _LEAST_FOR_CONSTANT or targets.min() == targets.max():
        return []
    of_constant = (targets - grouping.mean(targets)) ** 2
    names = []
    for name, means in zip(scores.names, scores.means, strict=True):
        excess = grouping.means((means - targets) ** 2 - of_constant)
        margin = 2 * excess.std(ddof=1) / math.sqrt(grouping.count)
        # A few huge errors widen the margin as much as they raise the mean.
        if excess.mean() > min(margin, float(grouping.mean(of_constant))) > 0:
            names.append(name)
    return names
