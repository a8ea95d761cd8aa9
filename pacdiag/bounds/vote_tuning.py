"""Weights that make a majority-vote bound small. Any weights are valid; this affects tightness."""

import numpy as np
import scipy

from pacdiag._types import Floats
from pacdiag.bounds.vote import VOTE_BOUNDS
from pacdiag.bounds.vote_formulas import best_lambda
from pacdiag.bounds.voters import Voters
from pacdiag.numerics.solvers import softmax

_MOST_STEPS = 500
_NUDGE = 1e-7
#: The length of the vector of roots. L-BFGS's first step has length 1, so at a radius of 1 it would
#: take two equal weights exactly to (1, 0), where the gradient vanishes.
_RADIUS = 4


def tune(voters: Voters, name: str, delta: float) -> tuple[Floats, bool]:
    """Return weights at a local minimum of a bound, and whether the search came to rest."""
    bound, prior = VOTE_BOUNDS[name], voters.prior
    if not bound.applies(voters.moments(prior)):
        return prior, True
    if not bound.needs_pairs:
        return _alternated(voters, delta)
    # From the prior, the offset bounds can stall where they are flat.
    starts = [prior] if name == "tandem" else [prior, tune(voters, "tandem", delta)[0]]
    minima = [_descended(voters, name, delta, start) for start in starts]
    return min(minima, key=lambda minimum: bound.formula(voters.moments(minimum[0]), delta))


def _alternated(voters: Voters, delta: float) -> tuple[Floats, bool]:
    """Minimise the lambda bound over its rate and its weights in turn; each has a closed form."""
    weights, value = voters.prior, np.inf
    with np.errstate(divide="ignore"):
        log_prior = np.log(voters.prior)
    for _ in range(_MOST_STEPS):
        moments = voters.moments(weights)
        value, last = VOTE_BOUNDS["lambda"].formula(moments, delta), value
        if last - value < 1e-12:
            return weights, True
        weights = softmax(log_prior - best_lambda(moments, delta) * voters.n_single * voters.errors)
    return weights, False


def _descended(voters: Voters, name: str, delta: float, start: Floats) -> tuple[Floats, bool]:
    """Run L-BFGS on the weights' square roots.

    In their logarithms, the curvature along a weight would vanish with it and slow the search.
    A bound depends on the weights only through a few moments, whose gradients are exact, so a
    difference in each moment gives the whole gradient.
    """
    formula, free = VOTE_BOUNDS[name].formula, voters.prior > 0

    def weights_at(roots: Floats) -> Floats:
        weights = np.zeros(len(free))
        weights[free] = roots**2 / (roots @ roots)
        weights[weights < 1e-100] = 0  # subnormal numbers are slow
        return weights

    def value_and_gradient(roots: Floats) -> tuple[float, Floats]:
        weights = weights_at(roots)
        log_ratio = np.log(np.maximum(weights[free], 1e-100) / voters.prior[free])
        moments = voters.moments(weights)
        value, slope = formula(moments, delta), np.zeros(len(roots))
        for field in "gibbs", "kl", *voters.pairs:
            now = getattr(moments, field)
            nudge = _nudge(field, now)
            change = (formula(moments._replace(**{field: now + nudge}), delta) - value) / nudge
            if change == 0:  # the formula does not use this moment
                continue
            if field in voters.pairs:
                slope += 2 * change * (voters.pairs[field] @ weights)[free]
            else:
                slope += change * (log_ratio if field == "kl" else voters.errors[free])
        return value, 2 * roots / (roots @ roots) * (slope - weights[free] @ slope)

    result = scipy.optimize.minimize(
        value_and_gradient,
        _RADIUS * np.sqrt(np.maximum(start[free], 1e-6 * voters.prior[free])),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MOST_STEPS, "maxfun": 2 * _MOST_STEPS, "ftol": 1e-11, "gtol": 1e-9},
    )
    return weights_at(result.x), result.status != 1


def _nudge(field: str, value: float) -> float:
    """Return the step of a finite difference, which must keep a rate within [0, 1]."""
    if field == "kl":
        return _NUDGE * max(value, 1)
    return -_NUDGE if value > 0.5 else _NUDGE
