"""The members' per-example losses, from which each measure starts."""

import math

import numpy as np

from pacdiag._errors import Unavailable, check_choice
from pacdiag._types import Floats
from pacdiag.numerics.mixing import smooth
from pacdiag.scoring.scores import Scores, column, require_scores


def choose_loss(scores: Scores, loss: str | None, choices: tuple[str, ...]) -> str:
    """Validate ``loss=``. The default is the log loss, unless the input has no likelihoods."""
    require_scores(scores)
    if loss is None:
        if scores.kind == "means" and scores.scales is None:
            return "squared"
        return "zero_one" if scores.kind == "votes" and "zero_one" in choices else "log"
    check_choice("loss", loss, choices)
    return loss


def comparable(log_likelihoods: Floats, n_classes: int | None, purpose: str) -> tuple[Floats, bool]:
    """Return likelihoods on which some member's loss is finite, and whether that took smoothing."""
    with np.errstate(over="ignore"):
        if log_likelihoods.mean(axis=1).max() > -math.inf:
            return log_likelihoods, False
    if n_classes is None:
        raise Unavailable(
            f"{purpose} needs a member with a finite loss, but each gives some label likelihood "
            "0. If this is classification, pass classes= (--classes) to have them smoothed."
        )
    return smooth(log_likelihoods, n_classes), True


def residuals(scores: Scores, purpose: str) -> Floats:
    """Return label minus mean, [members, examples]."""
    means = column(scores, "means", purpose)
    return np.asarray(column(scores, "labels", purpose) - means)
