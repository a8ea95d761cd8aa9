"""Evidence against the hypothesis that one member is the best point of the simplex."""

import math

import numpy as np

from pacdiag._types import Floats
from pacdiag.numerics.grouping import Grouping
from pacdiag.numerics.tiling import sum_tiles

#: An alternative moves from the best member towards another by 1/2, 1/4, ... this many times.
_HALVINGS = 8
#: Factors multiplied before one logarithm is taken. Each is at least 1/256, so none underflows.
_RUN = 64


def log_e_value(log_likelihoods: Floats, mixture: Floats, grouping: Grouping) -> float:
    """Return ln E, where E[E] <= 1 if no mixture has a lower true log loss than every member.

    With b the member of least loss, u the prior's mixture, t in {1/2, ..., 1/256} and
    R(g, t) = prod_i (1 - t + t g_i / p_bi)::

        E = R(u, 1) / 3 + sum_t R(u, t) / (24 M) + sum_{j != b} sum_t R(p_j, t) / (24 M (M - 1))

    ``mixture`` holds ln u. Every mixture here is fixed in advance. Fitted weights in their place
    would void the guarantee.

    With groups, each ratio is averaged within its group. No one member is then sure to give the
    least E, so the least is taken over all of them.
    """
    if not grouping.grouped:
        best = int(log_likelihoods.mean(axis=1).argmax())
        return _against(log_likelihoods, best, mixture - log_likelihoods[best])

    possible = np.flatnonzero(log_likelihoods.min(axis=1) > -math.inf)
    prior_leads = grouping.log_means(mixture - log_likelihoods[possible])
    floors, least = prior_leads.sum(axis=1) - math.log(3), math.inf  # the first term alone
    for slot in np.argsort(floors):
        if floors[slot] < least:
            leads = grouping.log_means(log_likelihoods - log_likelihoods[possible[slot]])
            least = min(least, _against(leads, possible[slot], prior_leads[slot]))
    return least


def _against(log_likelihoods: Floats, best: int, prior_lead: Floats) -> float:
    """Return ln E for one member as b, given each ln(u / p_b)."""
    n_members, n = log_likelihoods.shape

    def log_products(rows: slice) -> Floats:
        """Return each ln R(g, t) on these rows, [values of t, members]."""
        size = rows.stop - rows.start
        leads = np.empty((n_members, math.ceil(size / _RUN) * _RUN))
        np.subtract(log_likelihoods[:, rows], log_likelihoods[best, rows], out=leads[:, :size])
        leads[best, :size] = prior_lead[rows]  # b is no alternative to itself, so u takes its row
        leads[:, size:] = 0  # factors of 1 fill the last run
        # Taking max(g / p_b, 1) out of each factor leaves it between 1/256 and 1. What remains of
        # g and p_b is 1 for the larger, and their ratio for the smaller.
        ahead = leads > 0
        base = np.maximum(leads, 0)
        taken_out = base.sum(axis=1)
        smaller = np.exp(np.copysign(leads, -1, out=leads), out=leads)
        np.maximum(smaller, ~ahead, out=base)
        # Divided by t, the factor (1 - t) p_b + t g gains (1 / t) p_b at each halving of t.
        factors, runs = np.maximum(smaller, ahead, out=smaller), []
        for _ in range(_HALVINGS):
            factors += base
            runs.append(factors.reshape(n_members, _RUN, -1).prod(axis=1))
            base += base
        scales = 0.5 ** (_RUN * np.arange(1, _HALVINGS + 1))
        return np.asarray(np.log(np.array(runs) * scales[:, None, None]).sum(axis=2) + taken_out)

    shares = np.full(n_members, 1 / (24 * n_members * (n_members - 1)))
    shares[best] = 1 / (24 * n_members)
    terms = sum_tiles(log_products, n, n_members) + np.log(shares)
    return float(np.logaddexp.reduce(np.append(terms, prior_lead.sum() - math.log(3))))


def squared_p_value(errors: Floats, grouping: Grouping) -> float:
    """Return an asymptotic p-value for the squared loss, from the members' residuals.

    Member m is the best point if E[(f_j - f_m)(y - f_m)] <= 0 for every j. Its p-value is M - 1
    times the least one-sided p-value over j, and every member must be rejected.
    """
    n_members, n = len(errors), grouping.count
    if n < 2:
        return 1.0

    def against(m: int, others: Floats) -> float:
        terms = grouping.means((errors[m] - others) * errors[m])
        spread = terms.std(axis=1, ddof=1)
        varies = np.ptp(terms, axis=1) > 1e-12 * np.abs(terms).max(axis=1)
        if not (varies := varies & (spread > 0)).any():
            return 1.0
        z = (terms.mean(axis=1)[varies] / spread[varies]).max() * math.sqrt(n)
        return min(1.0, (n_members - 1) * math.erfc(z / math.sqrt(2)) / 2)

    ranked = np.argsort(grouping.mean(errors**2))
    p_value = against(ranked[0], errors)
    for m in ranked[1:]:
        # The best member alone usually shows that m cannot raise the maximum.
        if against(m, errors[ranked[:1]]) > p_value:
            p_value = max(p_value, against(m, errors))
    return p_value
