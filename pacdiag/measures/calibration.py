"""Accuracy, Brier score and expected calibration error of the averaged probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacdiag._errors import InputError, check_choice, check_count
from pacdiag._results import Interval, Result
from pacdiag._types import Array, Floats
from pacdiag.measures.estimates import estimates
from pacdiag.measures.units import units_of
from pacdiag.scoring.scores import Scores, column, require_scores
from pacdiag.scoring.tile import TIE


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """The result of `calibration`, for the averaged probabilities.

    Attributes
    ----------
    accuracy, brier_score, mean_confidence : float
        With asymptotic intervals. The Brier score sums over all classes, so it runs from 0 to 2.
    ece : float
        Biased upwards on few examples, so it has no interval.
    ece_definition, bins : str, int
        Which ECE this is.
    member_eces : ndarray, [members]
    """

    accuracy: float
    accuracy_interval: Interval | None
    brier_score: float
    brier_score_interval: Interval | None
    mean_confidence: float
    mean_confidence_interval: Interval | None
    ece: float
    ece_definition: str
    bins: int
    member_eces: Floats
    confidence_level: float


def calibration(
    scores: Scores,
    *,
    bins: int = 15,
    definition: str = "top_label",
    weights: Any = None,
    confidence_level: float = 0.95,
) -> Calibration:
    """Measure how often the mixture is right, and how well its confidence says so.

    ``ECE = sum over bins of (n_bin / n) |frequency - mean probability|``, with equal bins
    ``(k / bins, (k + 1) / bins]``. A probability of 0 is in the first bin and 1 in the last.

    Parameters
    ----------
    scores : Scores
        Of logits or probabilities, with labels.
    bins : int
    definition : {"top_label", "positive_class"}
        Compare the top probability with being right or, for two classes, the probability of
        class 1 with the label being 1.
    weights : [members] or dict, optional
        By default, those of ``scores``. Others take another pass over the predictions.
    confidence_level : float

    Returns
    -------
    Calibration

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(probs=[[0.3, 0.7]], labels=[1, 1])
    >>> round(pacdiag.calibration(scores).ece, 6)
    0.2
    >>> round(pacdiag.calibration(scores, definition="positive_class").ece, 6)
    0.5
    """
    check_choice("definition", definition, ("top_label", "positive_class"))
    bins = check_count("bins", bins)
    confidences = column(require_scores(scores), "confidence", "Calibration")
    labels = column(scores, "labels", "Calibration")
    if definition == "positive_class" and scores.n_classes != 2:
        raise InputError(f"The positive-class ECE needs two classes; there are {scores.n_classes}.")

    units = units_of(scores)

    def ece(predicted: Array, confidence: Floats) -> float:
        if definition == "top_label":
            return _ece(confidence, predicted == labels, bins, units.emphasis)
        return _ece(
            np.where(predicted == 1, confidence, 1 - confidence), labels == 1, bins, units.emphasis
        )

    scores = scores.with_weights(weights)
    assert scores.predicted is not None
    assert scores.mixture_predicted is not None
    assert scores.mixture_confidence is not None
    return Calibration(
        ece=ece(scores.mixture_predicted, scores.mixture_confidence),
        ece_definition=definition,
        bins=bins,
        member_eces=np.array(list(map(ece, scores.predicted, confidences))),
        **estimates(
            units,
            confidence_level,
            accuracy=scores.mixture_predicted == labels,
            brier_score=scores.mixture_brier,
            mean_confidence=scores.mixture_confidence,
        ),
        confidence_level=float(confidence_level),
    )


def _ece(probabilities: Floats, outcomes: Array, bins: int, emphasis: Floats | None) -> float:
    # A forest's 3/5 is an edge of a bin, and must not cross it through rounding error.
    index = np.ceil((probabilities - TIE) * bins).astype(np.intp).clip(1, bins)
    excess = (outcomes - probabilities) * (1 if emphasis is None else emphasis)
    return float(np.abs(np.bincount(index, excess)).sum() / len(index))
