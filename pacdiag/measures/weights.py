"""Bayes, second-order and optimal weights."""

import math
from dataclasses import dataclass

import numpy as np

from pacdiag._errors import Unavailable, check_choice, check_fraction
from pacdiag._results import Result
from pacdiag._types import Floats
from pacdiag.bounds.tuning import TUNABLE, tune
from pacdiag.bounds.vote import BOUNDS, bound_for
from pacdiag.bounds.voters import Voters
from pacdiag.losses.choice import choose_loss, comparable, residuals
from pacdiag.measures.decomposition import decompose
from pacdiag.numerics import solvers
from pacdiag.numerics.grouping import Grouping
from pacdiag.numerics.inequalities import kl_divergence
from pacdiag.numerics.mixing import active, likelihood_ratios, log_mixture
from pacdiag.numerics.tiling import per_example, weighted
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores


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
    if loss is None and (
        method in BOUNDS or (method is None and require_scores(scores).out_of_bag is not None)
    ):
        loss = "zero_one"
    if choose_loss(scores, loss, ("log", "squared", "zero_one")) == "zero_one" and (
        loss or not method
    ):
        return _for_votes(scores, method or "tandem", predictor, delta)
    loss = choose_loss(scores, loss, ("log", "squared"))
    check_choice("method", method := method or "optimal", ("optimal", "bayes", "second_order"))
    first_order = second_order = None
    smoothed, grouping = False, grouping_of(scores)
    if loss == "squared":
        errors = residuals(scores, "Fitting weights to the squared loss")
        if method != "optimal":
            raise Unavailable(
                "Bayes and second-order weights need the log loss; for regression, pass scales=."
            )
        weights, gap = solvers.least_squares(errors, grouping.emphasis)
        losses, ensemble_loss = grouping.mean(errors**2), grouping.mean((weights @ errors) ** 2)
        kl = kl_divergence(weights, scores.prior)
    else:
        table = column(scores, "log_likelihoods", "Fitting weights")
        table, smoothed = comparable(table, scores.n_classes, "Fitting weights")
        losses, ratios = 0.0 - grouping.mean(table), likelihood_ratios(table)
        if method == "optimal":
            weights, gap = solvers.best_mixture(ratios, grouping.emphasis)
        else:
            weights, gap = _posterior(method, losses, ratios, scores.prior, grouping)
        ensemble_loss = 0.0 - grouping.mean(log_mixture(table, weights))
        kl = kl_divergence(weights, scores.prior)
        gibbs = float(np.dot(*active(losses, weights)))
        variance = per_example(
            lambda tile: [weighted(weights, (tile - weighted(weights, tile)) ** 2)], ratios
        )[0]
        first_order = gibbs + kl / grouping.count
        second_order = gibbs - float(grouping.mean(variance)) / 2 + 2 * kl / grouping.count

    solvers.warn_unless_converged(gap)
    return Weights(
        method=method,
        loss=loss,
        weights=weights,
        excess_losses=losses - losses.min(),
        ensemble_loss=float(ensemble_loss),
        kl=kl,
        first_order_objective=first_order,
        second_order_objective=second_order,
        bound=None,
        optimality_gap=gap,
        converged=gap < solvers.TOLERANCE,
        smoothed=smoothed,
    )


def _for_votes(scores: Scores, method: str, predictor: str, delta: float) -> Weights:
    check_choice("For loss='zero_one', method", method, TUNABLE)
    check_choice("predictor", predictor, ("vote", "average"))
    bound, voters = bound_for(method, predictor), Voters(scores, predictor)
    weights, converged = tune(voters, method, check_fraction("delta", delta))
    moments, error = voters.moments(weights), None
    if scores.out_of_bag is None and predictor == "vote":
        error = decompose(scores, "zero_one", weights=weights).ensemble_loss
    return Weights(
        method=method,
        loss="zero_one",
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
    )


def _posterior(
    method: str, losses: Floats, ratios: Floats, prior: Floats, grouping: Grouping
) -> tuple[Floats, float]:
    n = grouping.count
    usable = (losses < math.inf) & (prior > 0)
    if not usable.any():
        raise Unavailable("Every member with prior weight has an infinite loss.")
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
    return weights, gap
