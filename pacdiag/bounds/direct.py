"""Certificates from the deployed predictor's own losses, at fixed weights or at tuned ones."""

import dataclasses
import math

import numpy as np

from pacdiag._errors import Unavailable
from pacdiag._types import Array, Floats
from pacdiag.bounds import log_loss
from pacdiag.bounds.candidates import candidates
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.request import Request
from pacdiag.bounds.tuning import tune
from pacdiag.bounds.voters import Voters
from pacdiag.numerics.inequalities import binomial_upper, kl_upper
from pacdiag.numerics.mixing import likelihood_ratios, smooth, vote, vote_errors
from pacdiag.numerics.stacking import best_mixture
from pacdiag.passes import class_pass
from pacdiag.passes.pool import Pool
from pacdiag.scoring.scores import column, grouping_of, source, subset

_PURPOSE = "A direct certificate"
_REFITTED = "It covers these weights only, and not a refit on all the examples."


def fixed(request: Request) -> Certificate:
    return _counted(request, "direct", "The weights were chosen without them.")


def split(request: Request) -> Certificate:
    """Tune on a fifth of the examples, and count on the rest."""
    return _tuned_then_counted(request, "split", *grouping_of(request.scores).split(5))


def cross(request: Request) -> Certificate:
    """Tune on each half, count on the other, and keep the weights with the smaller bound."""
    halved, parts = (
        dataclasses.replace(request, delta=request.delta / 2),
        grouping_of(request.scores).split(2),
    )
    both = [_tuned_then_counted(halved, "cross", a, b) for a, b in (parts, parts[::-1]) if len(b)]
    return dataclasses.replace(min(both, key=lambda c: c.value), delta=request.delta)


def occam(request: Request) -> Certificate:
    """Tune on all the examples, and pay for the simple weights that are deployed."""
    weights, log_masses, errors = _searched(request)
    rates = errors / request.scores.n_examples
    best = np.argmin(
        [_limit(request, r, -mass)[0] for r, mass in zip(rates, log_masses, strict=True)]
    )
    chosen = dataclasses.replace(request, weights=weights[best].copy())
    return _counted(chosen, "occam", "It covers these rounded weights only.", -log_masses[best])


def _counted(request: Request, bound: str, chosen: str, cost: float = 0.0) -> Certificate:
    if request.loss == "log":
        return log_loss.certificate(request, "direct", bound, chosen)
    scores = request.scores
    if request.predictor == "vote":
        predicted = vote(column(scores, "predicted", _PURPOSE), request.weights)[0]
    else:
        column(scores, "confidence", _PURPOSE)
        predicted = column(scores.with_weights(request.weights), "mixture_predicted", _PURPOSE)
    rate = float(grouping_of(scores).mean(predicted != column(scores, "labels", _PURPOSE)))
    value, inequality = _limit(request, rate, cost)
    return request.answer(bound, value, rate, chosen, inequality=inequality, kl=cost)


def _limit(request: Request, rate: float, cost: float) -> tuple[float, str]:
    grouping, log_delta = grouping_of(request.scores), math.log(request.delta) - cost
    if grouping.grouped:  # a group's error rate is not 0 or 1
        return kl_upper(rate, -log_delta / grouping.count), "kl"
    return binomial_upper(round(rate * grouping.count), grouping.count, log_delta), "binomial"


def _tuned_then_counted(
    request: Request, bound: str, tuning: Array, counting: Array
) -> Certificate:
    weights = request.scores.prior
    if len(tuning):
        part = dataclasses.replace(request, scores=subset(request.scores, tuning))
        if request.predictor == "average":
            weights = _stacked(part)
        else:
            searched, _, errors = _searched(part)
            weights = searched[errors.argmin()].copy()
    rest = dataclasses.replace(request, scores=subset(request.scores, counting), weights=weights)
    return _counted(rest, bound, _REFITTED)


def _stacked(request: Request) -> Floats:
    table = column(request.scores, "log_likelihoods", _PURPOSE)
    if (classes := request.scores.n_classes) is None:
        raise Unavailable(f"{_PURPOSE} needs the number of classes: pass classes= (--classes).")
    ratios, _ = likelihood_ratios(smooth(table, classes, request.smoothing))
    return best_mixture(ratios, grouping_of(request.scores).emphasis).weights


def _searched(request: Request) -> tuple[Floats, Floats, Array]:
    """Return candidate weights, the logs of their prior masses, and their numbers of errors."""
    scores = request.scores
    predicted, labels = (column(scores, name, _PURPOSE) for name in ("predicted", "labels"))
    errors = (predicted != labels).mean(axis=1)
    if request.predictor == "average":
        weights, log_masses = candidates(errors, _stacked(request))
        pools = [Pool(candidate) for candidate in weights]
        return weights, log_masses, class_pass.pool_errors(source(scores, _PURPOSE), pools)
    weights, log_masses = candidates(
        errors, tune(Voters(scores, "vote"), "tandem", request.delta)[0]
    )
    return weights, log_masses, vote_errors(predicted, labels, weights)
