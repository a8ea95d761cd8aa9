"""Upper limits on the true mean of a bounded variable."""

import math

import numpy as np

_RATES = 2.0 ** (-np.arange(1, 17) / 2)
_CENTRES = np.array([0, 1 / 8, 1 / 4, 1 / 2])[:, None]


def binary_kl(q: float, p: float) -> float:
    """Return the KL divergence of Bernoulli(q) from Bernoulli(p), for 0 < p < 1."""
    heads = q * math.log(q / p) if q > 0 else 0.0
    tails = (1 - q) * (math.log1p(-q) - math.log1p(-p)) if q < 1 else 0.0
    return heads + tails


def kl_upper(q: float, budget: float) -> float:
    """Return the largest p with kl(q, p) <= budget. Bisection ends on the outer side."""
    low, high = q, 1.0
    while low < (middle := (low + high) / 2) < high:
        if binary_kl(q, middle) <= budget:
            low = middle
        else:
            high = middle
    return high


def bernstein_upper(
    mean: float, variance: float, ceiling: float, cost: float, n: int, delta: float
) -> float:
    """Bound the true mean of X in [0, ceiling] through its empirical second moment.

    For x >= -1, exp(lam x - psi(lam) x^2) <= 1 + lam x, with psi(lam) = -ln(1 - lam) - lam. Apply
    that to x = (c - X) / (ceiling - c), pay ``cost`` for the change of measure, and take a union
    over a fixed grid of 16 rates lam and 4 centres c.
    """
    centres = ceiling * _CENTRES
    spans = ceiling - centres
    second_moments = (variance + (mean - centres) ** 2) / spans**2
    penalty = (cost + math.log(_RATES.size * _CENTRES.size) - math.log(delta)) / n
    slack = spans / _RATES * ((-np.log1p(-_RATES) - _RATES) * second_moments + penalty)
    return min(mean + float(slack.min()), ceiling)
