"""Whether the mixture's confidence can be trusted, and what it is good for."""

from dataclasses import dataclass

import numpy as np

from pacdiag._errors import check_fraction
from pacdiag._results import Result
from pacdiag._types import Array, Floats
from pacdiag.measures.calibration import bin_indices, ece_of
from pacdiag.numerics.inequalities import binomial_interval
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores


def mixture_outcomes(scores: Scores, purpose: str) -> tuple[Floats, Array, Floats]:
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
    confidence, right, weights = mixture_outcomes(scores, "A reliability curve")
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
    confidence, right, weights = mixture_outcomes(scores, "Accuracy against coverage")
    negated, index = np.unique(-confidence, return_inverse=True)
    mass = np.bincount(index, weights)
    accuracy = np.bincount(index, weights * right).cumsum() / mass.cumsum()
    area = float(np.average(accuracy, weights=mass))
    return Coverage(
        thresholds=-negated, coverage=mass.cumsum() / mass.sum(), accuracy=accuracy, area=area
    )
