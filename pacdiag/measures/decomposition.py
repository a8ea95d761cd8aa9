"""Ensemble loss = average member loss - Jensen gap, and the diversity behind the gap."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pacdiag._results import Interval, Result
from pacdiag._types import Array, Floats
from pacdiag.losses.choice import choose_loss, residuals
from pacdiag.measures.estimates import estimates
from pacdiag.numerics.mixing import active, relative, vote
from pacdiag.numerics.tiling import per_example, weighted
from pacdiag.scoring.scores import Scores, column, grouping_of, weights_for

# Below u = 0.05, twelve terms of the series for h are exact to 3e-16, and above it the closed
# form loses at most two digits to cancellation.
_SERIES_BELOW = 0.05
_SERIES = [(k + 1) / (k + 2) for k in reversed(range(12))]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Decomposition(Result):
    """The result of `decompose`.

    Each ``x`` is a mean over the examples, and ``x_interval`` its asymptotic interval: None with
    one example or an infinite term.

    Attributes
    ----------
    loss : {"log", "zero_one", "squared"}
    predictor : {"average", "vote", "mean"}
        The ensemble meant: mixed probabilities, the weighted vote, or the weighted mean.
    gibbs_loss, ensemble_loss : float
        The members' weighted average loss, and the ensemble's loss.
    jensen_gap : float or None
        Their difference; None if both are infinite. For a vote it can be negative.
    diversity, tight_diversity : float
        The tight one equals the plain one for the squared loss, and is None for the 0-1 loss.
    gain : float or None
        The best member's loss minus the ensemble's; positive if the ensemble is better.
    corollary_5, corollary_5_margin : bool, float or None
        Whether diversity alone shows that the ensemble beats its best member on these examples,
        and by how much. False means that it is silent, not that the ensemble loses.
    member_losses, best_member, weights
        Each member's loss, the index of the lowest, and the weights used.
    tied_share : float or None
        For the 0-1 loss, the share of examples whose vote was tied.
    """

    loss: str
    predictor: str
    gibbs_loss: float
    gibbs_loss_interval: Interval | None
    ensemble_loss: float
    ensemble_loss_interval: Interval | None
    jensen_gap: float | None
    jensen_gap_interval: Interval | None
    diversity: float
    diversity_interval: Interval | None
    tight_diversity: float | None
    tight_diversity_interval: Interval | None
    gain: float | None
    gain_interval: Interval | None
    corollary_5: bool
    corollary_5_margin: float | None
    corollary_5_margin_interval: Interval | None
    member_losses: Floats
    best_member: int
    weights: Floats
    tied_share: float | None
    confidence_level: float


class Terms(NamedTuple):
    """The decomposition of each example."""

    gibbs_loss: Floats
    ensemble_loss: Floats
    jensen_gap: Floats
    diversity: Floats
    tight_diversity: Floats | None


def decompose(
    scores: Scores, loss: str | None = None, *, weights: Any = None, confidence_level: float = 0.95
) -> Decomposition:
    """Split the ensemble's loss into its members' average loss and what mixing saves.

    On the sample, exactly, ``ensemble_loss = gibbs_loss - jensen_gap``. With Var the weighted
    variance over members, the diversity is the mean over examples of

    - log loss: ``Var(r) / 2``, with r the likelihood divided by the example's largest; the tight
      one has ``h(mean r)`` in place of 1/2. Then
      ``0 <= diversity <= tight_diversity <= jensen_gap``.
    - squared loss: ``Var(prediction)``, which equals the gap.
    - 0-1 loss: ``Var(member is wrong)``; the vote errs at most ``4 (gibbs_loss - diversity)``.

    See Masegosa (2020) and Ortega, Cabañas and Masegosa (2022), Theorem 1 and Corollary 5.

    Parameters
    ----------
    scores : Scores
    loss : {"log", "zero_one", "squared"}, optional
        By default the log loss in nats, or the one loss that votes or plain means allow.
    weights : [members] or dict, optional
        By default, those of ``scores``.
    confidence_level : float
        Of the intervals. They assume independent examples, and treat the weights and the choice
        of the best member as fixed.

    Returns
    -------
    Decomposition

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(means=[[1.0, 2.0], [3.0, 4.0]], labels=[2.0, 2.0])
    >>> result = pacdiag.decompose(scores)
    >>> result.gibbs_loss, result.diversity, result.ensemble_loss
    (1.5, 1.0, 0.5)
    """
    loss = choose_loss(scores, loss, ("log", "zero_one", "squared"))
    rho, grouping = weights_for(scores, weights), grouping_of(scores)
    tied_share = None
    if loss == "log":
        log_likelihoods = column(scores, "log_likelihoods", "The log loss")
        losses, terms = 0.0 - log_likelihoods, log_terms(log_likelihoods, rho)
    elif loss == "squared":
        errors = residuals(scores, "The squared loss")
        losses, terms = errors**2, squared_terms(errors, rho)
    else:
        predicted = column(scores, "predicted", "The 0-1 loss")
        labels = column(scores, "labels", "The 0-1 loss")
        winners, tied = vote(predicted, rho)
        losses, tied_share = predicted != labels, float(grouping.mean(tied))
        terms = _zero_one_terms(losses, winners != labels, rho)

    with np.errstate(invalid="ignore", over="ignore"):
        means = grouping.mean(losses)
        best = int(means.argmin())
        gain = losses[best] - terms.ensemble_loss
        if terms.tight_diversity is None:
            margin = terms.diversity - terms.gibbs_loss + losses[best] / 4
        else:  # the same, arranged to be exactly 0 for identical members
            margin = terms.tight_diversity + _lead(losses, best, rho)
    fields = estimates(
        grouping, confidence_level, **terms._asdict(), gain=gain, corollary_5_margin=margin
    )
    if loss == "log" and means[best] == math.inf:  # there is no best member to compare with
        fields.update(estimates(grouping, confidence_level, corollary_5_margin=None))
    return Decomposition(
        loss=loss,
        predictor={"log": "average", "zero_one": "vote", "squared": "mean"}[loss],
        corollary_5=(fields["corollary_5_margin"] or 0.0) > 1e-12 * abs(means[best]),
        member_losses=means,
        best_member=best,
        weights=rho,
        tied_share=tied_share,
        confidence_level=float(confidence_level),
        **fields,
    )


def _lead(losses: Floats, member: int, weights: Floats) -> Floats:
    """Return one member's loss minus the weighted average loss."""

    def work(tile: Floats) -> list[Floats]:
        others, used = active(tile, weights)
        return [weighted(used, tile[member] - others)]

    return per_example(work, losses)[0]


def log_terms(log_likelihoods: Floats, weights: Floats) -> Terms:
    def work(tile: Floats) -> list[Floats]:
        tile, used = active(tile, weights)
        logs, peak = relative(tile)
        ratios = np.exp(logs)
        # r is the mean ratio and u = 1 - r. Each is taken from the sum that is accurate for it.
        u = -weighted(used, np.expm1(logs))
        r = np.where(u < 0.5, 1 - u, weighted(used, ratios))
        log_r = np.where(u < 0.5, np.log1p(-u), np.log(r))
        variance = weighted(used, (ratios - r) ** 2)
        tight = np.where(
            u < _SERIES_BELOW,
            np.polyval(_SERIES, u) * variance,
            variance * log_r / u**2 + variance / r / u,
        )
        mean_log = weighted(used, logs)
        gap = np.where(peak == -math.inf, math.nan, log_r - mean_log)
        return [-(peak + mean_log), -(peak + log_r), gap, variance / 2, tight]

    return Terms(*per_example(work, log_likelihoods))


def squared_terms(errors: Floats, weights: Floats) -> Terms:
    def work(tile: Floats) -> list[Floats]:
        tile, used = active(tile, weights)
        offsets = tile - tile[0]  # exactly 0 for identical members
        centre = weighted(used, offsets)
        variance = weighted(used, (offsets - centre) ** 2)
        ensemble = (tile[0] + centre) ** 2
        return [ensemble + variance, ensemble, variance]

    gibbs, ensemble, variance = per_example(work, errors)
    return Terms(gibbs, ensemble, variance, variance, variance)


def _zero_one_terms(wrong: Array, vote_wrong: Array, weights: Floats) -> Terms:
    against, towards = per_example(lambda t: [weighted(weights, t), weighted(weights, ~t)], wrong)
    gibbs = against / (against + towards)  # exactly 1 where all are wrong
    return Terms(
        gibbs, vote_wrong.astype(np.float64), gibbs - vote_wrong, gibbs * (1 - gibbs), None
    )
