"""The members' errors, alone and in pairs: all that the majority-vote bounds need."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pacdiag._errors import InputError, Unavailable
from pacdiag._types import Array, Floats
from pacdiag.numerics.inequalities import kl_divergence
from pacdiag.numerics.tiling import weighted
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores

#: Values multiplied at once. Counts in float32 are exact below 2^24 examples.
_CHUNK = 1 << 22
#: Each table of pairs then takes 200 MB.
_MOST_VOTERS = 5000


class Moments(NamedTuple):
    """Averages over one voter, or two, drawn from the weights."""

    gibbs: float  # one is wrong
    tandem: float  # both are wrong
    split: float  # exactly one of two is wrong
    kl: float
    n_single: int  # the fewest examples behind a voter's error
    n_pair: int  # and behind a pair's
    # Within pairs, the unbiased variances and covariance of "both wrong" and "one wrong".
    tandem_variance: float
    split_variance: float
    covariance: float


class Voters:
    """Error rates of voters and pairs, on the examples that they never trained on.

    For the predictor "average", a voter's error is 1 minus its probability of the label. With
    groups, a rate is the mean of the groups' rates. Those are no more spread out than zeros and
    ones, so every bound still holds.
    """

    def __init__(self, scores: Scores, predictor: str) -> None:
        size, mask, errors_on = scores.n_members, scores.out_of_bag, _errors(scores, predictor)
        self.prior, grouping = scores.prior, grouping_of(scores)
        both, first, counts = np.zeros((3, size, size))
        for rows in _chunks(scores):
            wrong = errors_on(rows)
            if grouping.emphasis is not None:
                shares = grouping.emphasis[rows] * (grouping.count / scores.n_examples)
                first += (wrong @ shares)[:, None]
                wrong = wrong * np.sqrt(shares)
            elif mask is None:
                first += wrong.sum(axis=1, dtype=np.float64)[:, None]
            else:
                seen = mask[:, rows].astype(wrong.dtype)
                wrong *= seen
                first += wrong @ seen.T
                counts += seen @ seen.T
            both += wrong @ wrong.T
        if mask is None:
            counts += grouping.count
        self._counts, divisor = counts, np.maximum(counts, 1)
        self.n_single, self.n_pair = int(counts.diagonal().min()), int(counts.min())
        self.errors: Floats = first.diagonal() / divisor.diagonal()
        tandem, split = both / divisor, (first + first.T - 2 * both) / divisor
        unbiased = counts / np.maximum(counts - 1, 1)
        #: The matrices behind each quadratic field of `Moments`.
        self.pairs: dict[str, Floats] = {
            "tandem": tandem,
            "split": split,
            "tandem_variance": unbiased * tandem * (1 - tandem),
            "split_variance": unbiased * split * (1 - split),
            "covariance": -unbiased * tandem * split,
        }

    def pooled(self, scores: Scores, unlabelled: Scores) -> "Voters":
        """Add unlabelled examples to the rate at which exactly one of a pair is wrong."""
        if not scores.n_classes == require_scores(unlabelled).n_classes == 2:
            raise InputError(
                "Unlabelled examples help with two classes only, where voters that differ have "
                "exactly one error between them. For votes, score both sets with classes=2.",
                code="needs_two_classes",
                option="unlabelled",
            )
        if unlabelled.names != scores.names or unlabelled.class_names != scores.class_names:
            raise InputError(
                "unlabelled must score the same members, with the same classes.",
                code="other_members",
                option="unlabelled",
            )
        if grouping_of(scores).grouped or grouping_of(unlabelled).grouped:
            raise InputError(
                "unlabelled= cannot be combined with groups=.",
                code="not_with_groups",
                option="unlabelled",
            )
        predicted = column(unlabelled, "predicted", "Disagreement")
        if np.array_equal(predicted, column(scores, "predicted", "Disagreement", out_of_bag=True)):
            raise InputError(
                "unlabelled must be other examples than the labelled ones.",
                code="same_examples",
                option="unlabelled",
            )
        differing = self.pairs["split"] * self._counts
        for rows in _chunks(unlabelled):
            ones = predicted[:, rows].astype(np.float32)
            one_way = ones @ (1 - ones).T
            differing += one_way + one_way.T
        pooled = copy.copy(self)
        pooled.pairs = {**self.pairs, "split": differing / (self._counts + unlabelled.n_examples)}
        pooled.n_pair += unlabelled.n_examples
        return pooled

    def moments(self, weights: Floats) -> Moments:
        forms = {name: float(weights @ matrix @ weights) for name, matrix in self.pairs.items()}
        forms["gibbs"] = float(weights @ self.errors)
        for rate in "gibbs", "tandem", "split":
            forms[rate] = min(max(forms[rate], 0.0), 1.0)
        kl = kl_divergence(weights, self.prior)
        return Moments(kl=kl, n_single=self.n_single, n_pair=self.n_pair, **forms)


def moments_in_one_pass(scores: Scores, predictor: str, weights: Floats) -> Moments:
    """Return `Voters.moments` without its tables of pairs, and so with NaN for the variances.

    The cost is linear in the number of members. There must be no out-of-bag mask, since each pair
    would then have examples of its own.
    """
    assert scores.out_of_bag is None
    errors_on, grouping = _errors(scores, predictor), grouping_of(scores)
    # Two voters drawn by weight are both wrong with the square of the probability that one is.
    wrong_share = np.concatenate([weighted(weights, errors_on(rows)) for rows in _chunks(scores)])
    wrong_share = wrong_share.clip(0, 1)
    return Moments(
        gibbs=float(grouping.mean(wrong_share)),
        tandem=float(grouping.mean(wrong_share**2)),
        split=float(grouping.mean(2 * wrong_share * (1 - wrong_share))),
        kl=kl_divergence(weights, scores.prior),
        n_single=grouping.count,
        n_pair=grouping.count,
        tandem_variance=math.nan,
        split_variance=math.nan,
        covariance=math.nan,
    )


def _errors(scores: Scores, predictor: str) -> Callable[[slice], Array]:
    """Return a function from rows to the voters' errors on them, or refuse these scores."""
    purpose = "A bound on the error"
    if scores.n_members > _MOST_VOTERS:
        raise Unavailable(
            f"Bounds on pairs of members take at most {_MOST_VOTERS:,} of them.",
            code="over_limit",
            limit=_MOST_VOTERS,
        )
    if predictor == "average":
        log_likelihoods = column(scores, "log_likelihoods", purpose, out_of_bag=True)
        if scores.n_classes is None:
            raise Unavailable(
                f"{purpose} needs classes: pass classes= (--classes).", code="needs_class_count"
            )
        return lambda rows: -np.expm1(log_likelihoods[:, rows])
    predicted = column(scores, "predicted", purpose, out_of_bag=True)
    labels = column(scores, "labels", purpose, out_of_bag=True)
    return lambda rows: (predicted[:, rows] != labels[rows]).astype(np.float32)


def _chunks(scores: Scores) -> list[slice]:
    step = max(1, _CHUNK // scores.n_members)
    return [slice(start, start + step) for start in range(0, scores.n_examples, step)]
