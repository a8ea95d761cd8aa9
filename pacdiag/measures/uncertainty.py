"""Predictive uncertainty, split into aleatoric and epistemic. It needs no labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacdiag._errors import Unavailable
from pacdiag._results import Interval, Result
from pacdiag._types import Floats
from pacdiag.measures.estimates import estimates
from pacdiag.predictions.values import ROUNDING
from pacdiag.scoring.scores import OUT_OF_BAG_ONLY, Scores, grouping_of, require_scores, weights_for


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Uncertainty(Result):
    """The result of `uncertainty`: means over the examples, with asymptotic intervals.

    Attributes
    ----------
    measure : {"entropy", "variance"}
        Entropy in nats for classes; variance in squared label units for regression.
    total, aleatoric, epistemic : float
        The mixture's uncertainty, the members' average, and the difference.
    """

    measure: str
    total: float
    total_interval: Interval | None
    aleatoric: float
    aleatoric_interval: Interval | None
    epistemic: float
    epistemic_interval: Interval | None
    confidence_level: float


def uncertainty(
    scores: Scores, *, weights: Any = None, confidence_level: float = 0.95
) -> Uncertainty:
    """Split the mixture's uncertainty into what its members share and where they differ.

    For classes, the total is the mixture's entropy, the aleatoric part the members' mean entropy,
    and the epistemic part their difference: the mutual information of member and label. For
    regression with scales, the three are the terms of the law of total variance.

    Parameters
    ----------
    scores : Scores
        Of logits, probabilities, or means with scales. Labels are not needed.
    weights : [members] or dict, optional
        By default, those of ``scores``. Others take another pass over class scores.
    confidence_level : float

    Returns
    -------
    Uncertainty

    Examples
    --------
    Two members that are certain of opposite classes:

    >>> import pacdiag
    >>> result = pacdiag.uncertainty(pacdiag.score(probs=[[[1.0, 0.0]], [[0.0, 1.0]]]))
    >>> round(result.aleatoric, 4), round(result.epistemic, 4)
    (0.0, 0.6931)
    """
    measure, aleatoric, epistemic = split_terms(
        scores, weights_for(require_scores(scores), weights)
    )
    return Uncertainty(
        measure=measure,
        **estimates(
            grouping_of(scores),
            confidence_level,
            total=aleatoric + epistemic,
            aleatoric=aleatoric,
            epistemic=epistemic,
        ),
        confidence_level=float(confidence_level),
    )


def split_terms(scores: Scores, rho: Floats) -> tuple[str, Floats, Floats]:
    """Return the measure, and each example's aleatoric and epistemic uncertainty."""
    if scores.out_of_bag is not None:
        raise Unavailable(OUT_OF_BAG_ONLY, code="out_of_bag_only")
    if scores.entropy is not None:
        total, aleatoric = scores.with_weights(rho).mixture_entropy, rho @ scores.entropy
        assert total is not None
        aleatoric = np.where(aleatoric < total * (1 - ROUNDING) - ROUNDING**2, aleatoric, total)
        return "entropy", aleatoric, total - aleatoric
    if scores.means is not None and scores.scales is not None:
        return "variance", rho @ scores.scales**2, rho @ (scores.means - rho @ scores.means) ** 2
    raise Unavailable(
        "The split of uncertainty needs class scores, or means with scales.",
        code="needs_other_input",
    )
