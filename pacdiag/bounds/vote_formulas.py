"""The formulas of the PAC-Bayes bounds on the error of a weighted vote.

A wrong vote has a weight W >= 1/2 on wrong voters. The true Gibbs and tandem losses are E[W] and
E[W^2], so the error is at most 2 E[W], and at most E[(W - mu)^2] / (1/2 - mu)^2 for any mu < 1/2.
The bounds differ in how they estimate these. The formulas are left unclipped, for the optimiser.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy

from pacdiag._types import Floats
from pacdiag.bounds.voters import Moments
from pacdiag.numerics.inequalities import kl_lower, kl_upper, xi

#: The offsets mu of the two bounds that must pay for choosing one.
_OFFSETS = (-0.5 + np.arange(40) / 40)[:, None]


def _single_budget(m: Moments, delta: float) -> float:
    return (m.kl + math.log(2 * math.sqrt(m.n_single)) - math.log(delta)) / m.n_single


def _pair_budget(m: Moments, delta: float, factor: float | None = None) -> float:
    factor = factor or 2 * math.sqrt(m.n_pair)
    return (2 * m.kl + math.log(factor) - math.log(delta)) / m.n_pair


def best_lambda(m: Moments, delta: float) -> float:
    return 2 / (1 + math.sqrt(1 + 2 * m.gibbs / _single_budget(m, delta)))


def first_order(m: Moments, delta: float) -> float:
    return 2 * kl_upper(m.gibbs, _single_budget(m, delta))


def lambda_(m: Moments, delta: float) -> float:
    rate = best_lambda(m, delta)
    return 2 * (m.gibbs + _single_budget(m, delta) / rate) / (1 - rate / 2)


def tandem(m: Moments, delta: float) -> float:
    return 4 * kl_upper(m.tandem, _pair_budget(m, delta))


def disagreement(m: Moments, delta: float) -> float:
    gibbs = kl_upper(m.gibbs, _single_budget(m, delta / 2))
    return 4 * gibbs - 2 * kl_lower(m.split, _pair_budget(m, delta / 2))


def c1(m: Moments, delta: float) -> float:
    gibbs = kl_upper(m.gibbs, (m.kl + math.log(2 * xi(m.n_single)) - math.log(delta)) / m.n_single)
    split = kl_lower(m.split, _pair_budget(m, delta, 2 * xi(m.n_pair)))
    return 1 - (1 - 2 * gibbs) ** 2 / (1 - 2 * split) if max(gibbs, split) < 0.5 else 1.0


def ctd(m: Moments, delta: float) -> float:
    one, two = _single_budget(m, delta / 2), _pair_budget(m, delta / 2)
    low, high = kl_lower(m.gibbs, one), kl_upper(m.gibbs, one)
    below = kl_lower(m.tandem, two) - high + 0.25
    return (kl_upper(m.tandem, two) - low**2) / below if high < 0.5 and below > 0 else 1.0


def c2(m: Moments, delta: float) -> float:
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


def _chebyshev(both: float, low: float, high: float) -> float:
    """Minimise over mu < 1/2, with whichever limit on the Gibbs loss is the cautious one."""
    values = [4 * both]
    for gibbs, positive in (low, True), (high, False):
        if gibbs < 0.5:
            mu = (gibbs / 2 - both) / (0.5 - gibbs)
            if mu < 0.5 and (mu >= 0) == positive:
                values.append((both - 2 * mu * gibbs + mu**2) / (0.5 - mu) ** 2)
    return min(values)


def cctnd(m: Moments, delta: float) -> float:
    one, both = _single_budget(m, delta / 2), kl_upper(m.tandem, _pair_budget(m, delta / 2))
    return _chebyshev(both, kl_lower(m.gibbs, one), kl_upper(m.gibbs, one))


def ccpbskl(m: Moments, delta: float) -> float:
    """Three events, on both wrong, one wrong and any wrong, cover either sign of mu."""
    budget = _pair_budget(m, delta, max(4 * math.sqrt(m.n_pair), 3 * xi(m.n_pair)))
    both, either = kl_upper(m.tandem, budget), kl_upper(min(m.tandem + m.split, 1), budget)
    return _chebyshev(both, both + kl_lower(m.split, budget) / 2, (both + either) / 2)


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


def ccpbub(m: Moments, delta: float) -> float:
    steps = max(1, math.ceil(math.log2(math.sqrt(m.n_pair / -math.log(delta)) / 2)))
    x, top = 0.5 ** np.arange(1, steps + 1), (1 - _OFFSETS) ** 2
    slack = (-x - np.log1p(-x)) / (x * top) * _offset_moment(m, 2)
    slack += top * _pair_budget(m, delta, _OFFSETS.size * steps) / x
    return float(((_offset_moment(m, 1) + slack) / (0.5 - _OFFSETS) ** 2).min())


def ccpbb(m: Moments, delta: float) -> float:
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


def empirical_first_order(m: Moments) -> float:
    return 2 * m.gibbs


def empirical_tandem(m: Moments) -> float:
    return 4 * m.tandem


def empirical_disagreement(m: Moments) -> float:
    return 4 * m.gibbs - 2 * m.split


def empirical_c_bound(m: Moments) -> float:
    return _chebyshev(m.tandem, m.gibbs, m.gibbs)
