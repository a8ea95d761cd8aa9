"""The bound for a stochastic posterior, from its draws' losses on the training data."""

import math
from numbers import Real

import numpy as np

from pacdiag._errors import InputError, check_count
from pacdiag.bounds.base import Bound
from pacdiag.bounds.bounded_loss import Limit
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.error_rate import ErrorRate
from pacdiag.bounds.request import Request
from pacdiag.bounds.smoothed_log_loss import SmoothedLogLoss
from pacdiag.numerics.inequalities import kl_upper
from pacdiag.scoring.scores import grouping_of

_PURPOSE = "The posterior's certificate"


class Posterior(Bound):
    """Two kl inversions: from the draws to the posterior, and from the sample to new data."""

    name = "posterior"
    losses = (SmoothedLogLoss, ErrorRate)
    predictors = ("gibbs",)
    default_predictor = "gibbs"
    options = ("kl", "draws")
    implied_by = "kl"
    allows_tuned_weights = True  # it refuses unequal weights itself, whatever the prior is
    on_training_data = True

    def certificate(self, request: Request) -> Certificate:
        ceiling, kl = request.loss.ceiling, _given_kl(request)
        if np.ptp(request.weights) > 1e-12:
            raise InputError(
                f"{_PURPOSE} is for equally weighted draws: leave the weights out.",
                code="inapplicable_option",
                option="weights",
            )
        n_draws, grouping = _number_of_draws(request), grouping_of(request.scores)
        mean = float(grouping.mean(request.loss.member_losses(_PURPOSE)).mean())

        n, log_delta = grouping.count, math.log(request.delta)
        on_sample = kl_upper(min(max(mean / ceiling, 0), 1), (math.log(2) - log_delta) / n_draws)
        on_new_data = kl_upper(on_sample, (kl + math.log(4 * math.sqrt(n)) - log_delta) / n)
        return request.answer(
            self.name,
            Limit(ceiling * on_new_data, mean, "kl"),
            "The prior was chosen without them, and the KL given is that of the posterior from it.",
            f"The predictions come from {n_draws:,} independent draws from the posterior, none "
            "selected or dropped, each used equally often.",
            kl=kl,
            held_out=False,
        )


def _given_kl(request: Request) -> float:
    kl = request.options.get("kl")
    if not isinstance(kl, Real) or not float(kl) >= 0:
        raise InputError(
            f"{_PURPOSE} needs kl=, the KL divergence of the posterior from its prior in nats, not "
            f"divided by n; got {kl!r}. Trained point estimates have none: use held-out examples.",
            code="bad_option",
            option="kl",
        )
    return float(kl)


def _number_of_draws(request: Request) -> int:
    n_members, grouping = request.scores.n_members, grouping_of(request.scores)
    if grouping.grouped and "draws" in request.options:
        raise InputError(
            "With groups=, each member must be one draw: leave draws= out.",
            code="not_with_groups",
            option="draws",
        )
    n_draws = check_count("draws", request.options.get("draws", n_members))
    if n_draws > (n_predictions := n_members * grouping.count):
        raise InputError(
            f"draws is {n_draws:,}, but there are only {n_predictions:,} predictions.",
            code="bad_option",
            option="draws",
        )
    return n_draws
