"""Bayes, second-order and optimal weights."""

import math
from dataclasses import dataclass

import numpy as np

from pacdiag._errors import Unavailable, check_choice, check_fraction
from pacdiag._results import Result
from pacdiag._types import Floats
from pacdiag.bounds.error_rate import ErrorRate
from pacdiag.bounds.registry import check_covers
from pacdiag.bounds.vote import TUNABLE, VOTE_BOUNDS
from pacdiag.bounds.vote_tuning import tune
from pacdiag.bounds.voters import Voters
from pacdiag.losses.convex import ConvexLoss
from pacdiag.losses.log import LogLoss
from pacdiag.losses.registry import LOSSES, choose_loss, convex_losses
from pacdiag.losses.zero_one import ZeroOneLoss
from pacdiag.numerics import solvers
from pacdiag.numerics.inequalities import kl_divergence
from pacdiag.numerics.mixing import active
from pacdiag.numerics.tiling import per_example, weighted
from pacdiag.predictions.weight_names import name_weights
from pacdiag.scoring.scores import Scores, grouping_of, require_scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Weights(Result):
    """The result of `fit_weights`.

    Its losses are measured on the examples that the weights were fitted to, so they are
    optimistic. The two objectives are quantities to minimise, and bound nothing.

    Attributes
    ----------
    method, loss : str
    weights : ndarray, [members]
    excess_losses : ndarray, [members]
        Each member's loss minus the best one's. A nearly as good member rightly gets weight 0 if
        it adds nothing to the others.
    ensemble_loss : float or None
        At these weights. For the 0-1 loss it is the vote's, on held-out examples only.
    kl : float
        KL(weights, prior), in nats.
    first_order_objective, second_order_objective : float or None
        ``gibbs + KL / n`` and ``gibbs - diversity + 2 KL / n``; for the log loss only.
    bound : float or None
        For the 0-1 loss, what `certify` gives for this method's bound at these weights.
    optimality_gap, converged : float or None, bool
        The method's objective is within the gap of its minimum; converged means under 1e-8. For
        the 0-1 loss there is no gap, and converged means at rest in a minimum that may be local.
    smoothed : bool
        True if every member's loss was infinite, so that all of this is about
        ``0.999 p + 0.001 / K``.
    names : tuple of str
        The members. Pass this result, or its ``weights``, as ``weights=``, and each weight reaches
        its member by name, in whatever order the members come. A copy of the array does not.
    """

    method: str
    loss: str
    weights: Floats
    excess_losses: Floats
    ensemble_loss: float | None
    kl: float
    first_order_objective: float | None
    second_order_objective: float | None
    bound: float | None
    optimality_gap: float | None
    converged: bool
    smoothed: bool
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        name_weights(self, self.names)


def fit_weights(
    scores: Scores,
    method: str | None = None,
    *,
    loss: str | None = None,
    predictor: str = "vote",
    delta: float = 0.05,
) -> Weights:
    """Fit the members' weights to these examples.

    - ``"optimal"`` (stacking) minimises the ensemble's loss. With duplicate members, or more
      members than examples, the weights need not be unique.
    - ``"bayes"`` is model averaging, ``prior * exp(-n * loss)``. It minimises the first-order
      objective, and collapses onto one member as n grows (Minka 2002).
    - ``"second_order"`` minimises the second-order objective of Masegosa (2020), which rewards
      diversity. Likelihoods are divided by their maximum over all members, so it is convex.
    - For the 0-1 loss, the name of a majority-vote bound minimises that bound: ``"tandem"`` (the
      default), ``"first_order"``, ``"lambda"``, ``"disagreement"``, ``"cctnd"``, ``"ccpbb"``,
      ``"ccpbub"`` or ``"ccpbskl"``. The bound still holds at these weights. The first-order ones
      tend to pick one member, and so to make the vote worse.

    Parameters
    ----------
    scores : Scores
    method : str, optional
        By default ``"optimal"``, the only one for the squared loss.
    loss : {"log", "squared", "zero_one"}, optional
        By default the log loss, unless the input or the method allows only another.
    predictor, delta
        For the 0-1 loss, as in `certify`.

    Returns
    -------
    Weights

    Warns
    -----
    RuntimeWarning
        If the solver did not converge.

    Examples
    --------
    >>> import numpy as np, pacdiag
    >>> likelihoods = [[0.9, 0.9, 0.1], [0.1, 0.1, 0.9], [0.1, 0.1, 0.1]]
    >>> scores = pacdiag.score(log_likelihoods=np.log(likelihoods))
    >>> (24 * pacdiag.fit_weights(scores).weights).round(6)
    array([17.,  7.,  0.])
    """
    require_scores(scores)
    check_choice("predictor", predictor, ("vote", "average"))
    check_fraction("delta", delta)
    if loss is not None:
        loss_type = choose_loss(loss, LOSSES, scores)
    elif method in VOTE_BOUNDS or (method is None and scores.out_of_bag is not None):
        loss_type = ZeroOneLoss
    else:  # any other method that is named needs a convex loss
        loss_type = choose_loss(None, convex_losses() if method else LOSSES, scores)
    if issubclass(loss_type, ConvexLoss):
        return _for_convex_loss(scores, loss_type, method or "optimal")
    return _for_votes(scores, method or "tandem", predictor, delta)


def _for_convex_loss(scores: Scores, loss_type: type[ConvexLoss], method: str) -> Weights:
    check_choice("method", method, ("optimal", "bayes", "second_order"))
    purpose = "Fitting weights"
    if loss_type is not LogLoss:
        purpose += f" to {loss_type.title.lower()}"
    loss = loss_type.of(scores, purpose).comparable(purpose)
    if method == "optimal":
        weights, gap = loss.optimum
    elif isinstance(loss, LogLoss):
        weights, gap = _posterior(method, loss, scores.prior)
    else:
        raise Unavailable(
            "Bayes and second-order weights need the log loss. For regression, give the "
            "predictions' scales (standard deviations) as well as their means.",
            code="needs_log_loss",
        )
    solvers.warn_unless_converged(gap)

    kl = kl_divergence(weights, scores.prior)
    first_order = second_order = None
    if isinstance(loss, LogLoss):
        first_order, second_order = _objectives(loss, weights, kl)
    return Weights(
        method=method,
        loss=loss.name,
        weights=weights,
        excess_losses=loss.mean_member_losses - loss.mean_member_losses.min(),
        ensemble_loss=float(loss.grouping.mean(loss.ensemble_losses(weights))),
        kl=kl,
        first_order_objective=first_order,
        second_order_objective=second_order,
        bound=None,
        optimality_gap=gap,
        converged=gap < solvers.TOLERANCE,
        smoothed=loss.smoothed,
        names=scores.names,
    )


def _objectives(loss: LogLoss, weights: Floats, kl: float) -> tuple[float, float]:
    """Return the first- and second-order objectives at these weights."""

    def variance(tile: Floats) -> list[Floats]:
        ratios, used = active(tile, weights)
        return [weighted(used, (ratios - weighted(used, ratios)) ** 2)]

    gibbs, n = float(np.dot(*active(loss.mean_member_losses, weights))), loss.grouping.count
    diversity = float(loss.grouping.mean(per_example(variance, loss.averaged)[0])) / 2
    return gibbs + kl / n, gibbs - diversity + 2 * kl / n


def _for_votes(scores: Scores, method: str, predictor: str, delta: float) -> Weights:
    check_choice("method", method, TUNABLE, when="For loss='zero_one', ")
    bound = VOTE_BOUNDS[method]
    check_covers(bound, ErrorRate, predictor)
    voters = Voters(scores, predictor)
    weights, converged = tune(voters, method, check_fraction("delta", delta))
    moments, error = voters.moments(weights), None
    if scores.out_of_bag is None and predictor == "vote":
        error = float(
            grouping_of(scores).mean(
                ZeroOneLoss.of(scores, ZeroOneLoss.title).ensemble_losses(weights)
            )
        )
    return Weights(
        method=method,
        loss=ZeroOneLoss.name,
        weights=weights,
        excess_losses=voters.errors - voters.errors.min(),
        ensemble_loss=error,
        kl=moments.kl,
        first_order_objective=None,
        second_order_objective=None,
        bound=bound.value(moments, delta),
        optimality_gap=None,
        converged=converged,
        smoothed=False,
        names=scores.names,
    )


def _posterior(method: str, loss: LogLoss, prior: Floats) -> solvers.Solution:
    """Minimise the first-order objective, for "bayes", or else the second-order one."""
    losses, ratios, grouping = loss.mean_member_losses, loss.averaged, loss.grouping
    n = grouping.count
    usable = (losses < math.inf) & (prior > 0)
    if not usable.any():
        raise Unavailable(
            "Every member with prior weight has an infinite loss.", code="all_losses_infinite"
        )
    losses, prior = losses[usable] - losses[usable].min(), prior[usable]
    weights, gap = np.zeros(len(usable)), 0.0
    if method == "bayes":
        weights[usable] = solvers.softmax(np.log(prior) - n * losses)
    else:
        # The diversity is (weights @ mean r^2 - mean (weights @ r)^2) / 2, whatever is subtracted
        # from all members' r on an example; centring keeps the two terms small.
        features = ratios[usable]
        features -= features.mean(axis=0)
        features *= np.sqrt(
            (1 if grouping.emphasis is None else grouping.emphasis) / ratios.shape[1]
        )
        linear = losses - np.einsum("mi,mi->m", features, features) / 2
        weights[usable], gap = solvers.entropic_quadratic(linear, features, prior, 2 / n)
    return solvers.Solution(weights, gap)
