"""``certify``: choose a variable and an inequality, and state what they guarantee."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pacdiag._errors import InputError, Unavailable, check_choice, check_fraction
from pacdiag._types import Floats
from pacdiag.bounds import log_loss
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.inequalities import bernstein_upper, kl_upper
from pacdiag.measures.weights import kl_divergence
from pacdiag.scoring.mixing import SMOOTHING
from pacdiag.scoring.scores import Scores, column, require_scores, weights_for

INEQUALITIES = ("bernstein", "kl")
_ASSUMPTIONS = (
    "The examples are independent draws from the distribution of the new data.",
    "They played no part in training or choosing the members.",
)


def certify(
    scores: Scores,
    loss: str = "log",
    *,
    bound: str | None = None,
    inequality: str = "bernstein",
    delta: float = 0.05,
    weights: Any = None,
    weights_fixed: bool = False,
    smoothing: float = SMOOTHING,
) -> Certificate:
    """Bound the ensemble's expected log loss on new data, with probability ``1 - delta``.

    The log loss is unbounded, so what is certified is the smoothed mixture
    ``(1 - s) q + s / K``, whose loss is at most ``ln(K / s)``. The examples must be i.i.d., and
    must have played no part in training or choosing the members or the prior.

    Each certificate holds on its own. To quote the least of J, give each ``delta / J``.

    Parameters
    ----------
    scores : Scores
        With likelihoods and a known number of classes.
    loss : {"log"}
    bound : {"direct", "second_order", "first_order"}, optional
        ``first_order`` bounds the members' average loss, and ``second_order`` subtracts their
        diversity (Masegosa 2020). Both hold for all weights at once, so these may be tuned on the
        same examples. ``direct`` bounds the mixture's own loss and is usually far tighter, but
        needs weights fixed in advance. The default is ``direct`` where it is valid, and otherwise
        ``second_order``.
    inequality : {"bernstein", "kl"}
        The first uses the variance, and is usually tighter.
    delta : float
    weights : [members] or dict, optional
        By default, those of ``scores``.
    weights_fixed : bool
        Your word that weights other than the prior were chosen without these examples.
    smoothing : float
        The s above, chosen in advance.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> import pacdiag
    >>> flips = [1, 1, 1, 0, 0] * 2000
    >>> scores = pacdiag.score(probs=[[0.9] * 10_000, [0.3] * 10_000], labels=flips)
    >>> certificate = pacdiag.certify(scores)
    >>> certificate.bound, round(certificate.empirical, 3), round(certificate.value, 3)
    ('direct', 0.673, 0.689)
    """
    check_choice("loss", loss, ("log",))
    check_choice("inequality", inequality, INEQUALITIES)
    rho = weights_for(require_scores(scores), weights)
    if bound is None:
        bound = "direct" if are_fixed(scores, rho, weights_fixed) else "second_order"
    return certificates(scores, bound, [inequality], delta, rho, weights_fixed, smoothing)[0]


def are_fixed(scores: Scores, weights: Floats, weights_fixed: bool) -> bool:
    """Say whether the weights count as chosen without these examples."""
    if not isinstance(weights_fixed, bool | np.bool_):
        raise InputError(f"weights_fixed must be True or False; got {weights_fixed!r}.")
    return bool(weights_fixed) or np.allclose(weights, scores.prior, rtol=1e-12, atol=0)


def certificates(
    scores: Scores,
    bound: str,
    inequalities: Sequence[str],
    delta: float,
    weights: Floats,
    weights_fixed: bool,
    smoothing: float = SMOOTHING,
) -> list[Certificate]:
    """Return one bound by several inequalities, from one reading of the table."""
    check_choice("bound", bound, log_loss.DRAWS)
    delta, smoothing = check_fraction("delta", delta), check_fraction("smoothing", smoothing)
    purpose = "A log-loss certificate"
    if scores.kind == "means":
        raise Unavailable(f"{purpose} needs a bounded loss, which regression does not have.")
    table = column(scores, "log_likelihoods", purpose)
    if scores.n_classes is None:
        raise Unavailable(
            f"{purpose} needs the number of classes: pass classes= (--classes). Densities have "
            "no certificate, since their loss is unbounded."
        )
    if not are_fixed(scores, weights, weights_fixed) and bound == "direct":
        raise Unavailable(
            "The direct certificate needs weights fixed in advance, and weights other than the "
            "prior count as tuned. If they were chosen without these examples, pass "
            "weights_fixed=True (--weights-fixed)."
        )

    n, draws = scores.n_examples, log_loss.DRAWS[bound]
    ceiling = math.log(scores.n_classes) - math.log(smoothing)
    mean, variance = log_loss.moments(bound, table, weights, scores.n_classes, smoothing)
    mean = min(mean, ceiling)
    kl = kl_divergence(weights, scores.prior) if draws else 0.0
    fixed = "The prior was" if draws else "The weights were"

    def certificate(inequality: str) -> Certificate:
        if inequality == "bernstein":
            value = bernstein_upper(mean, variance, ceiling, draws * kl, n, delta)
        else:
            cost = draws * kl + math.log(2 * math.sqrt(n)) if draws else 0.0
            value = ceiling * kl_upper(mean / ceiling, (cost - math.log(delta)) / n)
        return Certificate(
            value=value,
            loss="log",
            bound=bound,
            inequality=inequality,
            delta=delta,
            predictor="average",
            weights=weights,
            smoothing=smoothing,
            empirical=mean,
            kl=kl,
            slack=value - mean,
            vacuous=value >= ceiling * (1 - 1e-12),
            n_examples=n,
            assumptions=(*_ASSUMPTIONS, f"{fixed} chosen without them."),
        )

    return [certificate(inequality) for inequality in inequalities]
