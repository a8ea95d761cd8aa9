"""The 0-1 loss of the members' weighted vote. Ties go to the lowest class."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from pacdiag._types import Array, Floats, read_only
from pacdiag.losses.base import Loss, Terms, without
from pacdiag.numerics.grouping import Grouping
from pacdiag.numerics.mixing import TIE, active, leaders, renumbered, tally, vote
from pacdiag.numerics.tiling import per_example, weighted
from pacdiag.scoring.scores import Scores, column, grouping_of


class ZeroOneLoss(Loss):
    """It is not convex in the weights, so they are tuned through a majority-vote bound."""

    name = "zero_one"
    title = "The 0-1 loss"
    label = "error rate"
    unit = None
    predictor = "vote"

    def __init__(self, predicted: Array, labels: Array, grouping: Grouping) -> None:
        self._predicted, self._labels = predicted, labels
        self.grouping, self.n_members = grouping, len(predicted)
        self._last_vote: tuple[bytes, Floats, Array] | None = None

    @staticmethod
    def suits(scores: Scores) -> bool:
        return scores.predicted is not None

    @classmethod
    def read(cls, scores: Scores, needed_for: str) -> "ZeroOneLoss":
        grouping, predicted = grouping_of(scores), column(scores, "predicted", needed_for)
        return cls(predicted, column(scores, "labels", needed_for), grouping)

    def member_losses(self, members: int | slice = slice(None)) -> Array:
        return np.asarray(self._predicted[members] != self._labels)

    def ensemble_losses(self, weights: Floats) -> Floats:
        return self._voted(weights)[0]

    def _voted(self, weights: Floats) -> tuple[Floats, Array]:
        """Return the vote's losses and ties. The last vote is kept, as a report needs it twice."""
        key, last = weights.tobytes(), self._last_vote
        if last is None or last[0] != key:
            winners, tied = vote(*active(self._predicted, weights))
            losses = read_only(np.asarray(winners != self._labels, np.float64))
            last = self._last_vote = key, losses, tied
        return last[1:]

    def terms(self, weights: Floats) -> Terms:
        ensemble, tied = self._voted(weights)
        wrong, right = per_example(
            lambda tile: [weighted(weights, tile), weighted(weights, ~tile)], self.member_losses()
        )
        gibbs = wrong / (wrong + right)  # exactly 1 where all are wrong
        return Terms(gibbs, ensemble, gibbs - ensemble, gibbs * (1 - gibbs), None, tied)

    def corollary_5_margins(self, weights: Floats, terms: Terms) -> Floats:
        best = self.member_losses(self.best_member)
        return np.asarray(terms.diversity - terms.gibbs_loss + best / 4)

    def mean_losses_at(self, candidates: Floats) -> Floats:
        return np.array([self.grouping.mean(self.ensemble_losses(w)) for w in candidates])

    @cached_property
    def _ballots(self) -> tuple[Array, Array]:
        """The votes and the labels, with few enough classes to tally whatever their number."""
        return renumbered(self._predicted, self._labels)

    def mean_losses_adding_each(self, kept: Sequence[int]) -> Floats:
        votes, labels = self._ballots
        n_classes, n = int(votes.max()) + 1, len(labels)
        counts = tally(votes[list(kept)], np.ones(len(kept)), n_classes)
        winners, most = counts.argmax(axis=0), counts.max(axis=0)
        # One more vote makes a class win if it passes the winner, or ties it and is lower.
        classes = np.arange(n_classes)[:, None]
        would_win = counts + 1 + (classes < winners) > most
        wrong_now = winners != labels
        change = would_win * ((classes != labels).astype(np.int8) - wrong_now)  # [classes, rows]

        close = np.flatnonzero(change.any(axis=0))
        changes = change[votes[:, close], close]
        emphasis = self.grouping.emphasis
        if emphasis is None:
            return np.asarray((wrong_now.sum() + changes.sum(axis=1)) / n)
        return np.asarray((wrong_now @ emphasis + (changes * emphasis[close]).sum(axis=1)) / n)

    def losses_without_each(self, weights: Floats) -> Iterator[Floats]:
        votes, labels = self._ballots
        examples = np.arange(len(labels))
        shares = tally(votes, weights, int(votes.max()) + 1)
        winners = leaders(shares, 0).argmax(axis=0)
        winning_shares = shares[winners, examples]
        shares[winners, examples] = -1
        seconds = leaders(shares, 0).argmax(axis=0)
        leads = winning_shares - shares[seconds, examples]
        # A winner falls to the second class only, when it loses more than its lead. Losing just
        # the lead is a tie, which the lower class wins.
        bearable = leads + np.where(seconds < winners, -TIE, TIE)
        for m, weight in enumerate(weights):
            if weight > 0.5:  # the others' weights may be too small to show in the shares
                yield self.ensemble_losses(without(weights, m))
            else:
                falls = (votes[m] == winners) & (weight > bearable)
                yield np.asarray(np.where(falls, seconds, winners) != labels, np.float64)
