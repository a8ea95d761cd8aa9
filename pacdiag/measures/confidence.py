"""Whether the mixture's confidence can be trusted, and what it is good for."""

from dataclasses import dataclass

import numpy as np

from pacdiag._errors import InputError, check_choice, check_fraction
from pacdiag._results import Interval, Result
from pacdiag._types import Array, Floats
from pacdiag.measures.calibration import bin_indices, ece_of
from pacdiag.measures.estimates import difference, estimates, halves
from pacdiag.numerics.inequalities import binomial_interval
from pacdiag.passes.temperature import fit_temperatures
from pacdiag.predictions.assemble import assemble
from pacdiag.scoring.log_probs import map_log_probs, mixture, normalised
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores, source


def _outcomes(scores: Scores, purpose: str) -> tuple[Floats, Array, Floats]:
    """Return the mixture's confidence, whether it is right, and each row's weight."""
    column(require_scores(scores), "confidence", purpose)
    right = column(scores, "mixture_predicted", purpose) == column(scores, "labels", purpose)
    emphasis = grouping_of(scores).emphasis
    weights = np.ones(len(right)) if emphasis is None else emphasis
    return column(scores, "mixture_confidence", purpose), right, weights


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reliability(Result):
    """The result of `reliability`: one entry for each bin that is not empty.

    Attributes
    ----------
    binning, bins, ece, confidence_level
    counts, confidence, accuracy
        A bin's number of rows, their mean confidence, and the share that are right.
    intervals : ndarray, [bins, 2], or None
        Clopper-Pearson intervals of the accuracies, each on its own. None with ``groups=``.
    """

    binning: str
    bins: int
    ece: float
    counts: tuple[int, ...]
    confidence: Floats
    accuracy: Floats
    intervals: Floats | None
    confidence_level: float


def reliability(
    scores: Scores, *, bins: int = 15, binning: str = "equal_width", confidence_level: float = 0.95
) -> Reliability:
    """Compare the mixture's confidence with its accuracy, in the bins of `calibration`.

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(probs=[[0.9, 0.9, 0.6, 0.6]], labels=[1, 1, 1, 0])
    >>> curve = pacdiag.reliability(scores)
    >>> curve.confidence, curve.accuracy
    (array([0.6, 0.9]), array([0.5, 1. ]))
    """
    confidence, right, weights = _outcomes(scores, "A reliability curve")
    level = check_fraction("confidence_level", confidence_level)
    index = np.unique(bin_indices(confidence, bins, binning), return_inverse=True)[1]
    n, hits, mass = np.bincount(index), np.bincount(index, right), np.bincount(index, weights)
    intervals = [binomial_interval(int(k), size, level) for k, size in zip(hits, n, strict=True)]
    return Reliability(
        binning=binning,
        bins=bins,
        ece=ece_of(confidence, right, bins, binning, weights),
        counts=tuple(n.tolist()),
        confidence=np.bincount(index, weights * confidence) / mass,
        accuracy=np.bincount(index, weights * right) / mass,
        intervals=None if grouping_of(scores).grouped else np.array(intervals),
        confidence_level=confidence_level,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Coverage(Result):
    """The result of `coverage`: one entry for each distinct confidence, from the highest down.

    Attributes
    ----------
    thresholds, coverage, accuracy : ndarray
        The share of examples with at least this confidence, and the accuracy on them.
    area : float
        The mean of that accuracy over the examples, each taken as the threshold.
    """

    thresholds: Floats
    coverage: Floats
    accuracy: Floats
    area: float


def coverage(scores: Scores) -> Coverage:
    """Measure the mixture's accuracy if it answers only where it is most confident.

    Examples
    --------
    >>> import pacdiag
    >>> result = pacdiag.coverage(pacdiag.score(probs=[[0.9, 0.8, 0.4, 0.6]], labels=[1, 1, 1, 1]))
    >>> result.coverage, result.accuracy
    (array([0.25, 0.5 , 1.  ]), array([1.  , 1.  , 0.75]))
    """
    confidence, right, weights = _outcomes(scores, "Accuracy against coverage")
    negated, index = np.unique(-confidence, return_inverse=True)
    mass = np.bincount(index, weights)
    accuracy = np.bincount(index, weights * right).cumsum() / mass.cumsum()
    area = float(np.average(accuracy, weights=mass))
    return Coverage(
        thresholds=-negated, coverage=mass.cumsum() / mass.sum(), accuracy=accuracy, area=area
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TemperatureScaling(Result):
    """The result of `temperature_scaling`, on examples that the temperatures were not fitted to.

    Attributes
    ----------
    scaled, n_examples, confidence_level
    temperatures : ndarray
        One a member, or one in all if pooled. Above 1 means overconfident.
    loss_before, loss_after, gain, ece_before, ece_after : float
        The ensemble's log loss, its fall with a paired interval, and the top-label ECE.
    """

    scaled: str
    temperatures: Floats
    loss_before: float
    loss_after: float
    gain: float | None
    gain_interval: Interval | None
    ece_before: float
    ece_after: float
    n_examples: int
    confidence_level: float


def temperature_scaling(
    scores: Scores,
    scaled: str = "pooled",
    *,
    test: Scores | None = None,
    confidence_level: float = 0.95,
) -> TemperatureScaling:
    """Fit temperatures in [0.01, 100] by log loss, and score them on other examples.

    Parameters
    ----------
    scores : Scores
        A seeded half fits and the other is scored, unless ``test`` is given.
    scaled : {"pooled", "members"}
        Divide the mixture's log-probabilities by one temperature, or each member's logits by its
        own before mixing. A mixture of calibrated members is usually underconfident.
    test : Scores, optional
        Of the same members, on other examples. All of ``scores`` then fits.
    confidence_level : float

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(probs=[[[0.98, 0.01, 0.01]] * 4], labels=[0, 0, 1, 2])
    >>> test = pacdiag.score(probs=[[[0.98, 0.01, 0.01]] * 2], labels=[0, 1])
    >>> pacdiag.temperature_scaling(scores, test=test).temperatures.round(3)
    array([6.615])
    """
    purpose = "Temperature scaling"
    check_choice("scaled", scaled, ("pooled", "members"))
    _outcomes(scores, purpose)
    if test is None:
        scores, test = halves(scores, purpose)
    elif require_scores(test).n_members != scores.n_members or test is scores:
        raise InputError("test must score the same members, on other examples.")
    test, rows = test.with_weights(scores.weights), np.arange(scores.n_examples)
    if scaled == "pooled":
        pool = assemble(["pool"], ["probs"], [mixture(scores, purpose)], scores.labels, None, None)
        temperatures = fit_temperatures(pool, rows)
    else:
        own = rows if scores._rows is None else scores._rows
        temperatures = fit_temperatures(source(scores, purpose), own)

    confidence, right, weights = _outcomes(test, purpose)
    labels, rho = column(test, "labels", purpose), test.weights[:, None, None]

    def work(logs: Floats, rows: slice) -> Array:
        before = np.logaddexp.reduce(logs + np.log(rho), axis=0)
        if scaled == "pooled":
            after = normalised(before / temperatures)
        else:
            cooled = normalised(logs / temperatures[:, None, None])
            after = np.logaddexp.reduce(cooled + np.log(rho), axis=0)
        at = np.arange(len(after)), labels[rows]
        return np.array([-before[at], -after[at], after.max(1), after.argmax(1) == labels[rows]])

    before, after, top, still_right = np.hstack(map_log_probs(work, test, needed_for=purpose))
    grouping = grouping_of(test)
    return TemperatureScaling(
        scaled=scaled,
        temperatures=temperatures,
        loss_before=float(grouping.mean(before)),
        loss_after=float(grouping.mean(after)),
        ece_before=ece_of(confidence, right, 15, "equal_width", weights),
        ece_after=ece_of(np.exp(top), still_right, 15, "equal_width", weights),
        n_examples=grouping.count,
        confidence_level=confidence_level,
        **estimates(grouping, confidence_level, gain=difference(before, after)),
    )
