"""PAC-Bayes bounds on the error of a weighted vote. Each holds for all weights at once.

A wrong vote has a weight W >= 1/2 on wrong voters. The true Gibbs and tandem losses are E[W] and
E[W^2], so the error is at most 2 E[W], and at most E[(W - mu)^2] / (1/2 - mu)^2 for any mu < 1/2.
The bounds differ in how they estimate these. The formulas are left unclipped, for the optimiser.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from pacdiag._errors import InputError
from pacdiag._types import Floats
from pacdiag.bounds.voters import Moments
from pacdiag.numerics.inequalities import kl_lower, kl_upper, xi

#: The offsets mu of the two bounds that must pay for choosing one.
_OFFSETS = (-0.5 + np.arange(40) / 40)[:, None]


def single_budget(m: Moments, delta: float) -> float:
    return (m.kl + math.log(2 * math.sqrt(m.n_single)) - math.log(delta)) / m.n_single


def _pair_budget(m: Moments, delta: float, factor: float | None = None) -> float:
    factor = factor or 2 * math.sqrt(m.n_pair)
    return (2 * m.kl + math.log(factor) - math.log(delta)) / m.n_pair


def best_lambda(m: Moments, delta: float) -> float:
    return 2 / (1 + math.sqrt(1 + 2 * m.gibbs / single_budget(m, delta)))


def _first_order(m: Moments, delta: float) -> float:
    return 2 * kl_upper(m.gibbs, single_budget(m, delta))


def _lambda(m: Moments, delta: float) -> float:
    rate = best_lambda(m, delta)
    return 2 * (m.gibbs + single_budget(m, delta) / rate) / (1 - rate / 2)


def _tandem(m: Moments, delta: float) -> float:
    return 4 * kl_upper(m.tandem, _pair_budget(m, delta))


def _disagreement(m: Moments, delta: float) -> float:
    gibbs = kl_upper(m.gibbs, single_budget(m, delta / 2))
    return 4 * gibbs - 2 * kl_lower(m.split, _pair_budget(m, delta / 2))


def _c1(m: Moments, delta: float) -> float:
    gibbs = kl_upper(m.gibbs, (m.kl + math.log(2 * xi(m.n_single)) - math.log(delta)) / m.n_single)
    split = kl_lower(m.split, _pair_budget(m, delta, 2 * xi(m.n_pair)))
    return 1 - (1 - 2 * gibbs) ** 2 / (1 - 2 * split) if max(gibbs, split) < 0.5 else 1.0


def _ctd(m: Moments, delta: float) -> float:
    one, two = single_budget(m, delta / 2), _pair_budget(m, delta / 2)
    low, high = kl_lower(m.gibbs, one), kl_upper(m.gibbs, one)
    below = kl_lower(m.tandem, two) - high + 0.25
    return (kl_upper(m.tandem, two) - low**2) / below if high < 0.5 and below > 0 else 1.0


def _c2(m: Moments, delta: float) -> float:
    """The largest C-bound in a KL ball, through its dual: any mu and nu give a valid bound."""
    budget = _pair_budget(m, delta, xi(m.n_pair) + m.n_pair)
    split = min(m.split, 1 - m.tandem)
    shares = m.tandem, split, 1 - m.tandem - split

    def dual(z: float, w: float) -> float:
        reach, above = math.exp(w), math.exp(z)  # 1/2 - mu, and nu - (1 - mu)^2
        nu = (0.5 + reach) ** 2 + above
        distances = above, above + 0.5 + reach, above + 2 * reach  # from nu to each outcome
        logs = sum(p * math.log(d / nu) for p, d in zip(shares, distances, strict=True))
        return -nu * math.expm1(logs - budget) / reach**2

    def least(function: Callable[[float], float], low: float, high: float) -> float:
        return float(scipy.optimize.minimize_scalar(function, bounds=(low, high)).fun)

    return least(lambda w: least(lambda z: dual(z, w), -30, 15), -6, 6)


def _chebyshev(tandem: float, low: float, high: float) -> float:
    """Minimise over mu < 1/2, with whichever limit on the Gibbs loss is the cautious one."""
    values = [4 * tandem]
    for gibbs, positive in (low, True), (high, False):
        if gibbs < 0.5:
            mu = (gibbs / 2 - tandem) / (0.5 - gibbs)
            if mu < 0.5 and (mu >= 0) == positive:
                values.append((tandem - 2 * mu * gibbs + mu**2) / (0.5 - mu) ** 2)
    return min(values)


def _cctnd(m: Moments, delta: float) -> float:
    one, tandem = single_budget(m, delta / 2), kl_upper(m.tandem, _pair_budget(m, delta / 2))
    return _chebyshev(tandem, kl_lower(m.gibbs, one), kl_upper(m.gibbs, one))


def _ccpbskl(m: Moments, delta: float) -> float:
    """Three events, on both wrong, one wrong and any wrong, cover either sign of mu."""
    budget = _pair_budget(m, delta, max(4 * math.sqrt(m.n_pair), 3 * xi(m.n_pair)))
    tandem, either = kl_upper(m.tandem, budget), kl_upper(min(m.tandem + m.split, 1), budget)
    return _chebyshev(tandem, tandem + kl_lower(m.split, budget) / 2, (tandem + either) / 2)


def _offset_moment(m: Moments, power: int) -> Floats:
    """Return the mean of ((first is wrong - mu) (second is wrong - mu))^power, for each mu."""
    mu = _OFFSETS
    return np.asarray(
        m.tandem * (1 - mu) ** (2 * power)
        + m.split * (mu * (mu - 1)) ** power
        + (1 - m.tandem - m.split) * mu ** (2 * power)
    )


def _grid(first: float, ratio: float, last: float) -> Floats:
    return first * ratio ** np.arange(max(1, math.ceil(math.log(last / first, ratio))))


def _ccpbub(m: Moments, delta: float) -> float:
    steps = max(1, math.ceil(math.log2(math.sqrt(m.n_pair / -math.log(delta)) / 2)))
    x, top = 0.5 ** np.arange(1, steps + 1), (1 - _OFFSETS) ** 2
    slack = (-x - np.log1p(-x)) / (x * top) * _offset_moment(m, 2)
    slack += top * _pair_budget(m, delta, _OFFSETS.size * steps) / x
    return float(((_offset_moment(m, 1) + slack) / (0.5 - _OFFSETS) ** 2).min())


def _ccpbb(m: Moments, delta: float) -> float:
    n, mu, level = m.n_pair, _OFFSETS, math.log(2) - math.log(delta)
    if n < 2:
        return 1.0
    span = np.maximum(1 - mu, 1 - 2 * mu)
    variance = (1 - 2 * mu) * ((1 - 2 * mu) * m.tandem_variance - 2 * mu * m.covariance)
    variance += mu**2 * m.split_variance
    u = _grid(1 / (1 + math.sqrt(1 + (n - 1) / level)), 1.05, 0.5)
    cost = _pair_budget(m, delta, 2 * mu.size * u.size) * n / (2 * (n - 1))
    limits = (variance + span**2 * cost / u) / (1 - u)
    variance = np.minimum(span**2 / 4, limits.min(axis=1, keepdims=True))

    a, lambert = 1 / (1 + (n - 1) / (2 * level)), scipy.special.lambertw
    first = 1 + lambert((4 * level / n - 1) / math.e).real
    x = _grid(first, 1.05, -a - lambert(-a * math.exp(-a), -1).real)
    slack = (np.expm1(x) - x) / (x * span) * variance
    slack += span * _pair_budget(m, delta, 2 * mu.size * x.size) / x
    return float(((_offset_moment(m, 1) + slack) / (0.5 - mu) ** 2).min())


def _c_bound(m: Moments) -> float:
    return _chebyshev(m.tandem, m.gibbs, m.gibbs)


class VoteBound(NamedTuple):
    formula: Callable[[Moments, float], float]
    #: What the bound would be if the sample's rates were the true ones.
    empirical: Callable[[Moments], float] = _c_bound
    inequality: str = "kl"
    needs_pairs: bool = True
    #: Whether it also covers the top class of the averaged probabilities.
    soft: bool = False

    def applies(self, m: Moments) -> bool:
        return (m.n_pair if self.needs_pairs else m.n_single) > 0 and m.kl < math.inf

    def value(self, m: Moments, delta: float) -> float:
        return min(max(self.formula(m, delta), 0.0), 1.0) if self.applies(m) else 1.0


BOUNDS = {
    "first_order": VoteBound(_first_order, lambda m: 2 * m.gibbs, needs_pairs=False, soft=True),
    "lambda": VoteBound(_lambda, lambda m: 2 * m.gibbs, "lambda", needs_pairs=False, soft=True),
    "tandem": VoteBound(_tandem, lambda m: 4 * m.tandem, soft=True),
    "disagreement": VoteBound(_disagreement, lambda m: 4 * m.gibbs - 2 * m.split),
    "c1": VoteBound(_c1),
    "c2": VoteBound(_c2),
    "ctd": VoteBound(_ctd),
    "cctnd": VoteBound(_cctnd, soft=True),
    "ccpbb": VoteBound(_ccpbb, inequality="bennett"),
    "ccpbub": VoteBound(_ccpbub, inequality="unexpected_bernstein"),
    "ccpbskl": VoteBound(_ccpbskl, inequality="split_kl"),
}


def bound_for(name: str, predictor: str) -> VoteBound:
    if predictor == "average" and not BOUNDS[name].soft:
        soft = ", ".join(other for other, bound in BOUNDS.items() if bound.soft)
        raise InputError(
            f"The {name} bound covers the vote only: in an average, one confident member can "
            f"outweigh a correct majority. For the average there are {soft}."
        )
    return BOUNDS[name]
