"""Accuracy, Brier score and expected calibration error of the averaged probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacdiag._errors import InputError, check_choice, check_count
from pacdiag._results import Interval, Result
from pacdiag._types import Array, Floats
from pacdiag.measures.estimates import estimates
from pacdiag.numerics.mixing import TIE
from pacdiag.scoring.log_probs import sum_over_log_probs
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """The result of `calibration`, for the averaged probabilities.

    Attributes
    ----------
    accuracy, brier_score, mean_confidence : float
        With asymptotic intervals. The Brier score sums over all classes, so it runs from 0 to 2.
    ece : float
        Biased upwards on few examples, so it has no interval.
    ece_definition, bins, binning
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
    binning: str
    member_eces: Floats
    confidence_level: float


def calibration(
    scores: Scores,
    *,
    bins: int = 15,
    binning: str = "equal_width",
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
    binning : {"equal_width", "equal_mass"}
        The second puts the edges at the probabilities' quantiles.
    definition : {"top_label", "positive_class", "class_wise"}
        Compare the top probability with being right or, for two classes, the probability of
        class 1 with the label being 1. The class-wise ECE does that for every class, and averages.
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
    check_choice("definition", definition, ("top_label", "positive_class", "class_wise"))
    bins = check_count("bins", bins)
    confidences = column(require_scores(scores), "confidence", "Calibration")
    labels = column(scores, "labels", "Calibration")
    if definition == "positive_class" and scores.n_classes != 2:
        raise InputError(
            f"The positive-class ECE needs two classes; there are {scores.n_classes}.",
            code="needs_two_classes",
        )

    grouping = grouping_of(scores)

    def ece(predicted: Array, confidence: Floats) -> float:
        if definition == "top_label":
            return ece_of(confidence, predicted == labels, bins, binning, grouping.emphasis)
        positive = np.where(predicted == 1, confidence, 1 - confidence)
        return ece_of(positive, labels == 1, bins, binning, grouping.emphasis)

    scores = scores.with_weights(weights)
    if definition == "class_wise":
        eces = _class_wise(scores, bins, binning, grouping.emphasis)
    else:
        mixture = ece(
            column(scores, "mixture_predicted", "Calibration"),
            column(scores, "mixture_confidence", "Calibration"),
        )
        members = map(ece, column(scores, "predicted", "Calibration"), confidences)
        eces = np.array([mixture, *members])
    return Calibration(
        ece=eces[0],
        ece_definition=definition,
        bins=bins,
        binning=binning,
        member_eces=eces[1:],
        **estimates(
            grouping,
            confidence_level,
            accuracy=column(scores, "mixture_predicted", "Calibration") == labels,
            brier_score=scores.mixture_brier,
            mean_confidence=scores.mixture_confidence,
        ),
        confidence_level=float(confidence_level),
    )


def bin_indices(probabilities: Floats, bins: int, binning: str) -> Array:
    """Number the bins from 0. Each includes its upper edge, so equal values share a bin."""
    check_choice("binning", binning, ("equal_width", "equal_mass"))
    if binning == "equal_mass":
        levels = np.arange(1, check_count("bins", bins)) / bins
        return np.searchsorted(np.quantile(probabilities, levels), probabilities - TIE)
    # A forest's 3/5 is an edge of a bin, and must not cross it through rounding error.
    index = np.ceil((probabilities - TIE) * check_count("bins", bins))
    return np.asarray(index.astype(np.intp).clip(1, bins) - 1)


def ece_of(
    probabilities: Floats, outcomes: Array, bins: int, binning: str, emphasis: Floats | None
) -> float:
    excess = (outcomes - probabilities) * (1 if emphasis is None else emphasis)
    return float(
        abs(np.bincount(bin_indices(probabilities, bins, binning), excess)).sum() / len(excess)
    )


def _class_wise(scores: Scores, bins: int, binning: str, emphasis: Floats | None) -> Floats:
    """Return the class-wise ECE of the mixture, and then of each member."""
    if binning != "equal_width":
        raise InputError(
            "The class-wise ECE has equal-width bins only.", code="bad_option", option="binning"
        )
    labels, classes = column(scores, "labels", "Calibration"), np.arange(scores.n_classes or 0)

    def excess_by_cell(log_probs: Floats, rows: slice) -> Floats:
        """Sum outcome minus probability in each bin of each class, for every predictor."""
        members = np.exp(log_probs)
        outcomes = labels[rows, None] == classes
        sums = []
        for probs in [np.tensordot(scores.weights, members, 1), *members]:
            excess = (outcomes - probs) * (1 if emphasis is None else emphasis[rows, None])
            cells = classes * bins + bin_indices(probs, bins, binning)
            sums.append(np.bincount(cells.ravel(), excess.ravel(), len(classes) * bins))
        return np.array(sums, np.float64)

    totals = sum_over_log_probs(excess_by_cell, scores, needed_for="The class-wise ECE")
    return np.asarray(abs(totals).sum(axis=1) / (scores.n_examples * len(classes)))
