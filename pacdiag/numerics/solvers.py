"""Three convex problems on the simplex.

Each solver returns its weights and a duality gap: a bound, computed from the final weights, on how
far their objective is above the minimum.
"""

import math

import numpy as np
import scipy

from pacdiag._errors import warn
from pacdiag._types import Array, Floats

#: A solution counts as converged below this gap. The solvers aim a hundred times lower.
TOLERANCE = 1e-8
MOST_STEPS = 200
_NEGLIGIBLE_WEIGHT = 1e-9
_FIRST_MEMBERS = 64
_CHUNK = 1 << 16
_ROUNDING = 1e-14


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


def best_mixture(
    ratios: Floats, emphasis: Floats | None = None, start: Floats | None = None
) -> tuple[Floats, float]:
    """Maximise mean ln(weights @ ratios), where each column's maximum is 1.

    Without the constraint sum(x) = 1, the function sum(x) - mean ln(x @ ratios) has the same
    minimiser over x >= 0. Each Newton step is then a non-negative least-squares problem, which
    lands exactly on faces of the simplex. Only members that have weight, or would gain from it,
    enter the Hessian. ``emphasis`` weights the mean, and ``start`` is a guess at the answer.
    """
    shares = np.ones(ratios.shape[1]) if emphasis is None else emphasis.copy()
    shares /= shares.sum()
    x = _first_weights(ratios) if start is None else start.copy()
    for _ in range(MOST_STEPS):
        mixture, pull = _pull(ratios, x, shares)
        if math.log(pull.max()) < TOLERANCE / 100:
            break
        chosen = x > 0
        wanting = np.argsort(-np.where(chosen, 0, pull))[: max(16, chosen.sum())]
        chosen[wanting[pull[wanting] > 1]] = True
        own = ratios if chosen.all() else ratios[chosen]
        step = _newton_step(_gram(own, np.sqrt(shares) / mixture), 1 - pull[chosen], x[chosen])
        length = _step_length(step.sum(), step @ own / mixture, shares)
        if length == 0:
            break
        x[chosen] = np.maximum(x[chosen] + length * step, 0)
        x /= x.sum()

    cleaned = np.where(x < _NEGLIGIBLE_WEIGHT, 0, x)
    for weights in (cleaned / cleaned.sum(), x):
        with np.errstate(all="ignore"):
            gap = float(np.log(_pull(ratios, weights, shares)[1].max()))
        if gap < TOLERANCE:
            break
    return weights, max(gap, 0.0)


def _gram(table: Floats, scales: Floats) -> Floats:
    """Return A @ A.T for A = table * scales, without ever holding all of A."""

    def work(rows: slice) -> Floats:
        part = table[:, rows] * scales[rows]
        return part @ part.T

    step = max(4096, _CHUNK // len(table))
    return np.asarray(sum(work(slice(i, i + step)) for i in range(0, len(scales), step)))


def _pull(ratios: Floats, weights: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return the mixture q and each member's mean p / q, which is at most 1 at the optimum."""
    mixture = weights @ ratios
    return mixture, ratios @ (shares / mixture)


def _first_weights(ratios: Floats) -> Floats:
    """Equal weights on the most promising members, among whom no example is hopeless."""
    chosen = np.zeros(len(ratios), bool)
    chosen[np.argsort(-ratios.sum(axis=1), kind="stable")[:_FIRST_MEMBERS]] = True
    if not chosen.all():
        hopeless = ratios[:, ratios[chosen].max(axis=0) < 1e-3]
        while hopeless.size:
            m = hopeless.sum(axis=1).argmax()
            chosen[m] = True
            hopeless = hopeless[:, hopeless[m] < min(1e-3, hopeless[m].max())]
    return np.asarray(chosen / chosen.sum())


def _newton_step(hessian: Floats, gradient: Floats, x: Floats) -> Floats:
    """Minimise the quadratic model over x + step >= 0. The ridge allows duplicate members."""
    ridge = np.diag(1e-10 * np.maximum(hessian.diagonal(), 1))
    lower = np.linalg.cholesky(hessian + ridge)
    target = lower.T @ x - scipy.linalg.solve_triangular(lower, gradient, lower=True)
    return np.asarray(_nnls(lower.T, target) - x)


def _nnls(matrix: Array, target: Array) -> Floats:
    return scipy.optimize.nnls(matrix, target, maxiter=30 * matrix.shape[1] + 100)[0]


def _step_length(total: float, change: Floats, shares: Floats) -> float:
    """Backtrack, given the step's sum and the relative change it makes to each likelihood."""
    slope = total - change @ shares
    # The quadratic model does not see ln 0 coming, so no likelihood may fall below a tenth.
    length = 1.0 if change.min() > -0.9 else -0.9 / change.min()
    while slope < 0 and length > 1e-14:
        if length * total - np.log1p(length * change) @ shares <= 1e-4 * length * slope:
            return length
        length /= 2
    return 0.0


def least_squares(errors: Floats, emphasis: Floats | None = None) -> tuple[Floats, float]:
    """Minimise mean (weights @ errors)^2. The gap is relative to the best member's loss.

    The x >= 0 that minimises |x @ errors|^2 + (1 - sum x)^2 is a multiple of the answer.
    """
    errors = errors if emphasis is None else errors * np.sqrt(emphasis)
    norms = np.linalg.norm(errors, axis=1)
    if norms.min() == 0:
        return (norms == 0) / (norms == 0).sum(), 0.0
    factor = np.linalg.qr((errors / norms[:, None]).T, mode="r")
    shrink = norms.min() / norms  # columns of like size, however bad some members are
    x = shrink * _nnls(np.vstack([factor, shrink]), np.append(np.zeros(len(factor)), 1))
    weights = x / x.sum()
    parts = weights / shrink
    residual = factor @ parts
    loss = residual @ residual
    # A diverged member would magnify the rounding error of these products into a false gap.
    products = residual @ factor + _ROUNDING * parts.sum()
    # Every mixture's residual has at least this length along the direction of ours.
    reach = max(0.0, (products / shrink).min()) ** 2 / loss if loss else 0.0
    return weights, max(float(loss - reach), 0.0)


def entropic_quadratic(
    linear: Floats, features: Floats, prior: Floats, temperature: float
) -> tuple[Floats, float]:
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
    return weights, float(residual @ residual / 2)
