"""Run every measure that a table of scores supports."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pacdiag._errors import Unavailable
from pacdiag._notes import with_code
from pacdiag._version import __version__
from pacdiag._words import count, some
from pacdiag.bounds.certify import are_fixed
from pacdiag.losses.base import sharing_losses
from pacdiag.measures import agreement
from pacdiag.measures.calibration import calibration
from pacdiag.measures.decomposition import decompose
from pacdiag.measures.regime import Regime, regime_test
from pacdiag.measures.uncertainty import uncertainty
from pacdiag.measures.weights import Weights, fit_weights
from pacdiag.numerics import solvers
from pacdiag.report.guarantees import guarantees
from pacdiag.report.report import Decompositions, FittedWeights, Report
from pacdiag.scoring.scores import Scores, column, grouping_of

_T = TypeVar("_T")
#: A `bma` verdict gets a warning if it leaves open a gain of this share of the best loss.
_LARGE_SHARE = 0.1


def measured(
    scores: Scores, weights_fixed: bool, alpha: float, tolerance: float, delta: float
) -> Report:
    with sharing_losses(scores):
        return _report(scores, weights_fixed, alpha, tolerance, delta)


def _report(
    scores: Scores, weights_fixed: bool, alpha: float, tolerance: float, delta: float
) -> Report:
    level, grouping = 1 - alpha, grouping_of(scores)
    unavailable: dict[str, str] = {}

    def attempt(path: str, measure: Callable[..., _T], *args: Any, **options: Any) -> _T | None:
        try:
            return measure(scores, *args, **options)
        except Unavailable as reason:
            unavailable[path] = str(reason)
            return None

    test = partial(regime_test, alpha=alpha, tolerance=tolerance)
    regime = attempt("regime", test)
    calibrated = attempt("calibrated_regime", test, calibrated=True)
    parts = {
        f"{loss}_loss": attempt(
            f"decomposition.{loss}_loss", decompose, loss, confidence_level=level
        )
        for loss in ("log", "zero_one", "squared")
    }
    fitted = {
        method: attempt(f"fitted_weights.{method}", fit_weights, method)
        for method in ("optimal", "bayes", "second_order")
    }
    fixed = are_fixed(scores, scores.weights, weights_fixed)
    certified = guarantees(scores, fixed, delta, unavailable)

    quality = attempt("calibration", calibration, confidence_level=level)
    vote = parts["zero_one_loss"]
    accuracy = quality.accuracy if quality else 1 - vote.ensemble_loss if vote else None
    if accuracy is None:
        unavailable["accuracy"] = unavailable["decomposition.zero_one_loss"]
    report = Report(
        pacdiag_version=__version__,
        kind=scores.kind,
        names=scores.names,
        n_examples=scores.n_examples,
        n_groups=grouping.count if grouping.grouped else None,
        n_classes=scores.n_classes,
        weights=scores.weights,
        prior=scores.prior,
        weights_fixed=fixed,
        regime=regime,
        calibrated_regime=calibrated,
        decomposition=Decompositions(**parts),
        fitted_weights=FittedWeights(**fitted),
        certificates=certified,
        out_of_bag_errors=_out_of_bag_errors(scores),
        accuracy=accuracy,
        disagreement=attempt("disagreement", agreement.disagreement),
        calibration=quality,
        uncertainty=attempt("uncertainty", uncertainty, confidence_level=level),
        unavailable=unavailable,
        notes=tuple(map(str, scores.notes)),
        warnings=(
            *map(str, scores.warnings),
            *_input_warnings(scores),
            *_result_warnings(regime, calibrated, *fitted.values()),
        ),
    )
    object.__setattr__(report, "_scores", scores)
    return report


def _out_of_bag_errors(scores: Scores) -> tuple[float | None, ...] | None:
    if scores.out_of_bag is None:
        return None
    wrong = column(scores, "predicted", "A diagnosis", out_of_bag=True) != scores.labels
    pairs = zip(wrong, scores.out_of_bag, strict=True)
    return tuple(float(own[mask].mean()) if mask.any() else None for own, mask in pairs)


def _input_warnings(scores: Scores) -> Iterator[str]:
    if at_chance := agreement.members_at_chance(scores):
        yield (
            f"No better than chance: {some(at_chance)}. Their rows or classes may be in another "
            "order than the labels."
        )
    size, n = scores.n_members, scores.n_examples
    from_arviz = with_code(scores.warnings, "arviz_in_sample")  # whose axes have names
    if size > 1 and not from_arviz and (size == n or (size > n and scores.labels is None)):
        yield (
            f"With {count(size, 'member')} and {count(n, 'example')}, swapped axes cannot be "
            "detected. If the examples come first, pass member_axis=1 (--member-axis 1)."
        )
    if (table := scores.log_likelihoods) is not None and scores.out_of_bag is None:
        if scores.kind == "log_likelihoods" and table.min() >= 0 < table.max():
            yield (
                "No log-likelihood is negative. That can be right for densities; losses must be "
                "negated, and probabilities need a log."
            )
        if (impossible := np.flatnonzero(table.min(axis=1) == -np.inf)).size:
            yield (
                f"Infinite log loss: {some([scores.names[m] for m in impossible])} gave a true "
                "label probability 0. If that is underflow, save logits instead."
            )


def _result_warnings(*results: Regime | Weights | None) -> Iterator[str]:
    regime = results[0]
    if isinstance(regime, Regime) and regime.verdict == "bma" and regime.best_loss > 0:
        share = (regime.optimal_gain_upper or 0.0) / regime.best_loss
        if share > _LARGE_SHARE:
            yield (
                f"The verdict leaves open a gain of {share:.0%} of the best member's loss. Losses "
                "this small need a smaller tolerance= (--tolerance)."
            )
    gap = max((result.optimality_gap or 0.0 for result in results if result), default=0.0)
    if gap >= solvers.TOLERANCE:
        yield f"Fitted weights did not converge: their objective may be {gap:.2g} too high."
