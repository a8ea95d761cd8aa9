"""The bounded variables behind the log-loss certificates.

With p the smoothed likelihoods and l = -ln p, each variable X lies in [0, ln(K / s)], and its true
mean is at least the true log loss of the smoothed mixture:

    first_order    l_m                                                   m ~ weights
    second_order   (l_m + l_j) / 2 - (p_m - p_j)^2 / (4 max_k p_k^2)     m, j ~ weights
    direct         -ln sum_m weights[m] p_m
"""

import math

import numpy as np

from pacdiag._types import Floats
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.request import Request
from pacdiag.numerics.grouping import Grouping
from pacdiag.numerics.inequalities import bernstein_upper, kl_divergence, kl_upper
from pacdiag.numerics.mixing import smooth
from pacdiag.numerics.tiling import per_example, weighted
from pacdiag.scoring.scores import grouping_of

#: How many members X draws, and so how many times the bound pays KL(weights, prior).
DRAWS = {"direct": 0, "first_order": 1, "second_order": 2}


def certificate(request: Request, variable: str, bound: str, chosen: str) -> Certificate:
    """Bound the true mean of a variable. ``bound`` names the result."""
    scores, ceiling, draws = request.scores, request.ceiling, DRAWS[variable]
    assert scores.log_likelihoods is not None
    assert scores.n_classes is not None
    grouping = grouping_of(scores)
    mean, variance = _moments(
        variable,
        scores.log_likelihoods,
        request.weights,
        scores.n_classes,
        request.smoothing,
        grouping,
    )
    n, mean = grouping.count, min(mean, ceiling)
    kl = kl_divergence(request.weights, scores.prior) if draws else 0.0
    if request.inequality == "bernstein":
        value = bernstein_upper(mean, variance, ceiling, draws * kl, n, request.delta)
    else:
        cost = draws * kl + math.log(2 * math.sqrt(n)) if draws else 0.0
        value = ceiling * kl_upper(mean / ceiling, (cost - math.log(request.delta)) / n)
    return request.answer(bound, value, mean, chosen, kl=kl)


def _moments(
    bound: str,
    log_likelihoods: Floats,
    weights: Floats,
    n_classes: int,
    smoothing: float,
    grouping: Grouping,
) -> tuple[float, float]:
    """Return the mean and variance of X over the examples and the members it draws.

    A group's variance over members is taken as its rows' mean one, which can only be larger.
    """

    def work(tile: Floats) -> list[Floats]:
        logs = smooth(tile, n_classes, smoothing)
        if bound == "direct":
            return [-np.log(weighted(weights, np.exp(logs))), np.zeros(tile.shape[1])]
        gibbs = -weighted(weights, logs)
        excess = -logs - gibbs
        loss_variance = weighted(weights, excess**2)
        if bound == "first_order":
            return [gibbs, loss_variance]
        # The sum over all pairs, from central moments of the members: O(M) and not O(M^2).
        ratios = np.exp(logs - logs.max(axis=0))
        squares = (ratios - weighted(weights, ratios)) ** 2
        second, fourth = weighted(weights, squares), weighted(weights, squares**2)
        cross = weighted(weights, excess * squares)
        return [gibbs - second / 2, (loss_variance - cross) / 2 + (fourth + second**2) / 8]

    means, variances = map(grouping.means, per_example(work, log_likelihoods))
    return max(float(means.mean()), 0.0), max(float(variances.mean() + means.var()), 0.0)
