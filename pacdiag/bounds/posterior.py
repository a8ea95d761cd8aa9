"""The certificate for a stochastic posterior, from its draws' losses on the training data."""

import math
from numbers import Real
from typing import Any

import numpy as np

from pacdiag._errors import InputError, check_count
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.request import Request
from pacdiag.numerics.inequalities import kl_upper
from pacdiag.numerics.mixing import smooth
from pacdiag.scoring.scores import column, grouping_of

_ASSUMPTIONS = (
    "The prior was chosen without them, and the KL given is that of the posterior from it.",
    "The predictions come from {draws:,} independent draws from the posterior, none selected or "
    "dropped, each used equally often.",
)


def certificate(request: Request, kl: object, draws: object) -> Certificate:
    scores, ceiling, purpose = request.scores, request.ceiling, "The posterior's certificate"
    if not isinstance(kl, Real) or not float(kl) >= 0:
        raise InputError(
            f"{purpose} needs kl=, the KL divergence of the posterior from its prior in nats, not "
            f"divided by n; got {kl!r}. Trained point estimates have none: use held-out examples."
        )
    if np.ptp(request.weights) > 1e-12:
        raise InputError(f"{purpose} is for equally weighted draws: leave the weights out.")
    grouping = grouping_of(scores)
    if grouping.grouped and draws is not None:
        raise InputError("With groups=, each member must be one draw: leave draws= out.")
    n, most = grouping.count, scores.n_members * grouping.count
    count = check_count("draws", scores.n_members if draws is None else draws)
    if count > most:
        raise InputError(f"draws is {count:,}, but there are only {most:,} predictions.")

    if request.loss == "log":
        assert scores.n_classes is not None
        table = column(scores, "log_likelihoods", purpose)
        mean = -float(grouping.mean(smooth(table, scores.n_classes, request.smoothing)).mean())
    else:
        wrong = column(scores, "predicted", purpose) != column(scores, "labels", purpose)
        mean = float(grouping.mean(wrong).mean())
    log_delta = math.log(request.delta)
    on_sample = kl_upper(min(max(mean / ceiling, 0), 1), (math.log(2) - log_delta) / count)
    value = kl_upper(on_sample, (float(kl) + math.log(4 * math.sqrt(n)) - log_delta) / n)
    assumptions = tuple(text.format(draws=count) for text in _ASSUMPTIONS)
    fields: dict[str, Any] = {"inequality": "kl", "kl": float(kl), "held_out": False}
    return request.answer("posterior", ceiling * value, mean, *assumptions, **fields)
