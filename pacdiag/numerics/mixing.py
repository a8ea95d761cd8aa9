"""Mixing that needs no class axis: likelihoods and votes."""

import math

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.numerics.tiling import map_tiles, per_example, sum_tiles, weighted

#: The share s of the uniform distribution in the smoothed predictor (1 - s) p + s / K.
SMOOTHING = 1e-3
#: Mixed probabilities or vote shares closer than this are tied, whatever the order of summing.
TIE = 1e-12


def smooth(log_probs: Floats, n_classes: int, smoothing: float = SMOOTHING) -> Floats:
    """Return ln((1 - s) p + s / K)."""
    with np.errstate(under="ignore"):
        return np.asarray(np.log((1 - smoothing) * np.exp(log_probs) + smoothing / n_classes))


def relative(log_likelihoods: Floats) -> tuple[Floats, Floats]:
    """Return ln(p / max p) and ln max p. Where all members' p are 0, they count as equal."""
    peak = log_likelihoods.max(axis=0)
    with np.errstate(invalid="ignore"):
        logs = log_likelihoods - peak
    logs[:, peak == -math.inf] = 0
    return logs, peak


def likelihood_ratios(log_likelihoods: Floats) -> tuple[Floats, Floats]:
    """Return each likelihood divided by its example's largest, and that largest's logarithm."""
    ratios, peaks = np.empty(log_likelihoods.shape), np.empty(log_likelihoods.shape[1])

    def fill(rows: slice) -> None:
        logs, peaks[rows] = relative(log_likelihoods[:, rows])
        np.exp(logs, out=ratios[:, rows])

    map_tiles(fill, len(peaks), len(ratios))
    return ratios, peaks


def active(table: Array, weights: Floats) -> tuple[Array, Floats]:
    """Leave out the members of weight 0, so that 0 * inf counts as 0."""
    used = weights > 0
    return (table, weights) if used.all() else (table[used], weights[used])


def log_mixture(log_likelihoods: Floats, weights: Floats) -> Floats:
    """Return ln sum_m weights[m] p[m, i] for each example."""

    def work(tile: Floats) -> list[Floats]:
        tile, used = active(tile, weights)
        logs, peak = relative(tile)
        return [peak + log_mean_ratio(np.exp(logs), used)]

    return per_example(work, log_likelihoods)[0]


def log_mean_ratio(ratios: Floats, weights: Floats) -> Floats:
    """Return ln(weights @ ratios), which is exactly 0 where all the ratios are 1."""
    total = weighted(weights, np.ones_like(ratios[:, :2]))[0]  # rounded as the sums below are
    return np.asarray(np.log(weighted(weights, ratios) / total))


def tally(votes: Array, weights: Floats, n_classes: int) -> Array:
    """Return the weight behind each class, [classes, examples]."""
    n = votes.shape[1]
    cells = (votes * np.intp(n) + np.arange(n)).ravel()
    return np.bincount(cells, weights.repeat(n), n_classes * n).reshape(n_classes, n)


def leaders(shares: Floats, class_axis: int) -> Array:
    """Mark the classes that tie for the largest share. Its argmax is the lowest of them."""
    return np.asarray(shares >= shares.max(axis=class_axis, keepdims=True) - TIE)


def renumbered(votes: Array, labels: Array) -> tuple[Array, Array]:
    """Number, in order and on each example, only the classes that its votes and its label name.

    Every vote then has the same outcome, with at most one more class than there are members.
    """
    if max(votes.max(), labels.max()) <= len(votes):
        return votes, labels
    table = np.vstack([votes, labels])
    order = np.argsort(table, axis=0, kind="stable")
    ranks = np.zeros(table.shape, np.int32)
    steps = np.diff(np.take_along_axis(table, order, axis=0), axis=0) != 0
    np.put_along_axis(ranks, order[1:], steps.cumsum(axis=0), axis=0)
    return ranks[:-1], ranks[-1]


def vote(predicted: Array, weights: Floats) -> tuple[Array, Array]:
    """Return each example's weighted plurality, ties to the lowest class, and whether it tied."""

    def work(tile: Array) -> list[Array]:
        tile, used = active(tile, weights)
        if (classes := int(tile.max()) + 1) <= 4 * len(tile):  # few enough to tally
            leading = leaders(tally(tile, used, classes), 0)
            return [leading.argmax(axis=0).astype(tile.dtype), leading.sum(axis=0) > 1]
        order = np.argsort(tile.T, axis=1, kind="stable")
        votes = np.take_along_axis(tile.T, order, axis=1)
        # Sorted, each class is a run of votes. Its weight is a difference of running totals.
        running = np.cumsum(used[order], axis=1)
        before = np.zeros_like(running)
        ends = np.ones(votes.shape, bool)
        ends[:, :-1] = votes[:, 1:] != votes[:, :-1]
        before[:, 1:] = np.maximum.accumulate(running * ends, axis=1)[:, :-1]
        shares = np.where(ends, running - before, -1)
        leading = leaders(shares, 1)
        return [votes[np.arange(len(votes)), leading.argmax(axis=1)], leading.sum(axis=1) > 1]

    winners, tied = per_example(work, predicted)
    return winners, tied


def vote_errors(predicted: Array, labels: Array, candidates: Floats) -> Array:
    """Count the errors of the vote at each row of ``candidates``, [candidates, members]."""

    def work(rows: slice) -> Array:
        votes, truth = renumbered(predicted[:, rows], labels[rows])
        ballots = votes[:, :, None] == np.arange(votes.max() + 1)
        return errors_of(np.tensordot(candidates, ballots.astype(np.float64), 1), truth)

    return sum_tiles(work, len(labels), 2 * sum(candidates.shape))


def errors_of(shares: Floats, labels: Array) -> Array:
    """Count the errors of [predictors, examples, classes], with ties to the lowest class."""
    return np.asarray((leaders(shares, 2).argmax(axis=2) != labels).sum(axis=1))
