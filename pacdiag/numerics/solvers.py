"""Convex problems on the simplex of weights. The log loss has its own solver, in `stacking`."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from pacdiag._errors import warn
from pacdiag._types import Array, Floats

#: A solution counts as converged below this gap. The solvers aim a hundred times lower.
TOLERANCE = 1e-8
MOST_STEPS = 200
_ROUNDING = 1e-14


class Solution(NamedTuple):
    weights: Floats
    #: A bound, computed from the weights, on how far their objective is above the minimum.
    gap: float


def warn_unless_converged(gap: float) -> None:
    if not gap < TOLERANCE:
        warn(
            f"The weights did not converge: their objective may be up to {gap:.2g} above the "
            "minimum. Results that use them are that uncertain.",
            RuntimeWarning,
        )


def softmax(values: Floats) -> Floats:
    with np.errstate(under="ignore"):
        weights = np.exp(values - values.max())
    return np.asarray(weights / weights.sum())


def nnls(matrix: Array, target: Array) -> Floats:
    return scipy.optimize.nnls(matrix, target, maxiter=30 * matrix.shape[1] + 100)[0]


def least_squares(errors: Floats, emphasis: Floats | None = None) -> Solution:
    """Minimise mean (weights @ errors)^2. The gap is relative to the best member's loss.

    The x >= 0 that minimises |x @ errors|^2 + (1 - sum x)^2 is a multiple of the answer.
    """
    errors = errors if emphasis is None else errors * np.sqrt(emphasis)
    norms = np.linalg.norm(errors, axis=1)
    if norms.min() == 0:
        return Solution((norms == 0) / (norms == 0).sum(), 0.0)
    factor = np.linalg.qr((errors / norms[:, None]).T, mode="r")
    shrink = norms.min() / norms  # columns of like size, however bad some members are
    x = shrink * nnls(np.vstack([factor, shrink]), np.append(np.zeros(len(factor)), 1))
    weights = x / x.sum()
    parts = weights / shrink
    residual = factor @ parts
    loss = residual @ residual
    # A diverged member would magnify the rounding error of these products into a false gap.
    products = residual @ factor + _ROUNDING * parts.sum()
    # Every mixture's residual has at least this length along the direction of ours.
    reach = max(0.0, (products / shrink).min()) ** 2 / loss if loss else 0.0
    return Solution(weights, max(float(loss - reach), 0.0))


def entropic_quadratic(
    linear: Floats, features: Floats, prior: Floats, temperature: float
) -> Solution:
    """Minimise w @ linear + |w @ features|^2 / 2 + temperature * KL(w, prior).

    Weights as small as exp(-n) are out of reach for a method that moves them, so this solves the
    dual: find z = w(z) @ features, with w(z) = softmax(ln prior - (linear + features @ z) / t).
    Newton's method follows that root while t is lowered to the temperature.
    """
    if features.shape[1] > len(features):  # only features @ features.T matters
        values, vectors = np.linalg.eigh(features @ features.T)
        features = vectors * np.sqrt(np.maximum(values, 0))
    linear, log_prior = linear - linear.min(), np.log(prior)

    def state(z: Floats, t: float) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            weights = softmax(log_prior - (linear + features @ z) / t)
        return weights, z - weights @ features

    z = prior @ features
    stages = max(0, math.ceil(-math.log(temperature, 4)))
    for t in temperature * 4.0 ** np.arange(stages, -1, -1):
        weights, residual = state(z, t)
        for _ in range(MOST_STEPS):
            size = np.linalg.norm(residual)
            if size < (1e-11 if t == temperature else t / 10):
                break
            alive = weights > 1e-20
            spread = (features[alive] - weights @ features) * np.sqrt(weights[alive] / t)[:, None]
            step = np.linalg.solve(np.eye(len(z)) + spread.T @ spread, -residual)
            for length in 0.5 ** np.arange(40):
                trial = state(z + length * step, t)
                if np.linalg.norm(trial[1]) < (1 - length / 10) * size:
                    z, (weights, residual) = z + length * step, trial
                    break
            else:
                break  # rounding error is all that is left
    return Solution(weights, float(residual @ residual / 2))
