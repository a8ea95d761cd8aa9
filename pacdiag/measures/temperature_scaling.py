"""What fitted temperatures do to the mixture's loss and calibration, on other examples."""

from dataclasses import dataclass

import numpy as np

from pacdiag._errors import InputError, check_choice
from pacdiag._results import Interval, Result
from pacdiag._types import Array, Floats
from pacdiag.measures.calibration import ece_of
from pacdiag.measures.confidence import mixture_outcomes
from pacdiag.measures.estimates import difference, estimates, halves
from pacdiag.passes.log_probs import normalised
from pacdiag.passes.temperature import fit_temperatures
from pacdiag.predictions.assemble import assemble
from pacdiag.scoring.log_probs import map_log_probs, mixture
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores, source


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TemperatureScaling(Result):
    """The result of `temperature_scaling`, on examples that the temperatures were not fitted to.

    Attributes
    ----------
    scaled, n_examples, confidence_level
    temperatures : ndarray
        One per member, or one in all if pooled. Above 1 means overconfident.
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
    mixture_outcomes(scores, purpose)
    if test is None:
        scores, test = halves(scores, purpose)
    elif require_scores(test).n_members != scores.n_members or test is scores:
        raise InputError(
            "test must score the same members, on other examples.",
            code="not_held_out",
            option="test",
        )
    test, rows = test.with_weights(scores.weights), np.arange(scores.n_examples)
    if scaled == "pooled":
        pooled = assemble(
            ["pool"], ["probs"], [mixture(scores, purpose)], scores.labels, None, None
        )
        temperatures = fit_temperatures(pooled, rows)
    else:
        examples = rows if scores._rows is None else scores._rows
        temperatures = fit_temperatures(source(scores, purpose), examples)

    confidence, right, weights = mixture_outcomes(test, purpose)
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
