"""The error rate of the vote or of the averaged probabilities, as certificates need it."""

import math

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.bounds.bounded_loss import DIRECT_CERTIFICATE, BoundedLoss, Limit
from pacdiag.bounds.voters import Moments, Voters, moments_in_one_pass
from pacdiag.losses.zero_one import ZeroOneLoss
from pacdiag.numerics.grouping import Grouping
from pacdiag.numerics.inequalities import binomial_upper, kl_upper
from pacdiag.numerics.mixing import SMOOTHING
from pacdiag.scoring.scores import Scores, column, grouping_of

#: Up to this many members, tables of all pairs cost no more than a pass, and serve any weights.
_MOST_FOR_TABLES = 200


class ErrorRate(BoundedLoss):
    """The share of examples on which the predictor's class is not the label."""

    loss = ZeroOneLoss
    short_label = "error"
    predictors = ("average", "vote")

    def __init__(self, scores: Scores, smoothing: float = SMOOTHING) -> None:
        super().__init__(scores, smoothing)
        self._voters: dict[str, Voters] = {}

    @classmethod
    def default_predictor(cls, scores: Scores) -> str:
        return "vote" if scores.kind == "votes" else "average"

    @classmethod
    def default_bounds(cls, scores: Scores, predictor: str, weights_fixed: bool) -> list[str]:
        if weights_fixed and scores.out_of_bag is None and scores.predicted is not None:
            return ["direct"]
        return ["first_order", "ccpbskl" if predictor == "vote" else "cctnd"]

    @staticmethod
    def of_uniform_guess(n_classes: int) -> float:
        return 1 - 1 / n_classes

    @property
    def ceiling(self) -> float:
        return 1.0

    def member_losses(self, needed_for: str) -> Array:
        return ZeroOneLoss.of(self.scores, needed_for).member_losses()

    def voters(self, predictor: str) -> Voters:
        """Return the members' errors, alone and in pairs. They are counted once per predictor."""
        if predictor not in self._voters:
            self._voters[predictor] = Voters(self.scores, predictor)
        return self._voters[predictor]

    def rates(self, predictor: str, weights: Floats) -> Moments:
        """Return the voters' moments in the cheapest way, which may leave out the variances."""
        if self.scores.n_members > _MOST_FOR_TABLES and self.scores.out_of_bag is None:
            return moments_in_one_pass(self.scores, predictor, weights)
        return self.voters(predictor).moments(weights)

    def observed(self, predictor: str, weights: Floats) -> float:
        """Return the error rate on the sample. An average at new weights reads the logits again."""
        scores, purpose = self.scores, DIRECT_CERTIFICATE
        wrong: Array
        if predictor == "vote":
            wrong = ZeroOneLoss.of(scores, purpose).ensemble_losses(weights)
        else:
            column(scores, "confidence", purpose)  # refuses an input without class scores
            predicted = column(scores.with_weights(weights), "mixture_predicted", purpose)
            wrong = np.asarray(predicted != column(scores, "labels", purpose))
        return float(grouping_of(scores).mean(wrong))

    def direct_limit(self, predictor: str, weights: Floats, delta: float, inequality: str) -> Limit:
        rate = self.observed(predictor, weights)
        return limit_on_rate(rate, grouping_of(self.scores), math.log(delta))


def limit_on_rate(rate: float, grouping: Grouping, log_delta: float) -> Limit:
    """Bound the true error rate of a predictor that was fixed in advance."""
    n = grouping.count
    if grouping.grouped:  # a group's error rate is not 0 or 1
        return Limit(kl_upper(rate, -log_delta / n), rate, "kl")
    return Limit(binomial_upper(round(rate * n), n, log_delta), rate, "binomial")
