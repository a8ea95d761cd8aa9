"""How close an ensemble's predictions are to a reference's, such as HMC's."""

from dataclasses import dataclass

import numpy as np
import scipy

from pacdiag._errors import InputError, Unavailable
from pacdiag._results import Interval, Result
from pacdiag._types import Array, Floats
from pacdiag.measures.estimates import estimates
from pacdiag.numerics.inequalities import binomial_interval
from pacdiag.numerics.mixing import vote
from pacdiag.numerics.tiling import map_tiles
from pacdiag.scoring.log_probs import mixture
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores

_PURPOSE = "Fidelity"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fidelity(Result):
    """The result of `fidelity`: means over the examples, with asymptotic intervals.

    Attributes
    ----------
    agreement : float or None
        How often the two predict the same class. Without groups, its interval is exact.
    total_variation : float or None
        Half the summed differences of their probabilities.
    wasserstein : float or None
        For regression, the 1-Wasserstein distance of their predictive distributions, in the
        labels' units.
    """

    agreement: float | None
    agreement_interval: Interval | None
    total_variation: float | None
    total_variation_interval: Interval | None
    wasserstein: float | None
    wasserstein_interval: Interval | None
    confidence_level: float


def fidelity(scores: Scores, reference: Scores, *, confidence_level: float = 0.95) -> Fidelity:
    """Compare two ensembles' predictive distributions on the same examples. Labels are optional.

    A regression ensemble is the mixture of its members' Gaussians or, without scales, the
    distribution of their means. Each Gaussian is cut into equally likely slices, which is good to
    about 1% of its scale. The intervals leave out the Monte Carlo error of a finite number of
    members: one chain of the reference against its others shows what can be reached.

    Examples
    --------
    >>> import pacdiag
    >>> ours, theirs = pacdiag.score(probs=[[0.9, 0.4]]), pacdiag.score(probs=[[0.8, 0.7]])
    >>> result = pacdiag.fidelity(ours, theirs)
    >>> result.agreement, round(result.total_variation, 6)
    (0.5, 0.2)
    """
    check_same_examples(require_scores(scores), require_scores(reference), "the reference")
    agreement = variation = distance = None
    if scores.kind == "means":
        if (scores.scales is None) != (reference.scales is None):
            raise Unavailable(
                f"{_PURPOSE} needs scales for both ensembles, or for neither.", code="mixed_kinds"
            )
        distance = _wasserstein(scores, reference)
    else:
        agreement = predicted_classes(scores, _PURPOSE) == predicted_classes(reference, _PURPOSE)
        if scores.kind == reference.kind == "class_scores":
            variation = abs(mixture(scores, _PURPOSE) - mixture(reference, _PURPOSE)).sum(1) / 2
    terms = {"agreement": agreement, "total_variation": variation, "wasserstein": distance}
    fields = estimates(grouping_of(scores), confidence_level, **terms)
    if agreement is not None and not grouping_of(scores).grouped:
        hits = int(agreement.sum())
        fields["agreement_interval"] = binomial_interval(hits, len(agreement), confidence_level)
    return Fidelity(confidence_level=confidence_level, **fields)


def check_same_examples(first: Scores, other: Scores, name: str) -> None:
    """Refuse tables whose rows cannot be paired."""
    if first.n_examples != other.n_examples:
        raise InputError(
            f"There are {other.n_examples:,} examples in {name}, against {first.n_examples:,}. "
            "They must be the same examples, in the same order.",
            code="other_examples",
            field="n_examples",
        )
    if (first.kind == "means") != (other.kind == "means"):
        raise InputError(
            f"One of {name} and the other is for regression, and one is not.", code="mixed_kinds"
        )
    for field in "n_classes", "class_names", "labels", "groups":
        expected, given = getattr(first, field), getattr(other, field)
        if expected is None or given is None:
            continue
        if first.kind == "means" and field == "labels":  # they may be in different precisions
            agree = np.allclose(expected, given, rtol=1e-6, atol=0)
        else:
            agree = np.array_equal(expected, given)
        if not agree:
            hint = "They must be the same examples, in the same order."
            if field in ("n_classes", "class_names"):
                hint = "Score both with the same classes=, and their columns in that order."
            raise InputError(
                f"The {field} of {name} differ from the others'. {hint}",
                code="other_examples",
                field=field,
            )


def predicted_classes(scores: Scores, purpose: str) -> Array:
    """Return the ensemble's classes: from the averaged probabilities if there are any."""
    predicted = column(scores, "predicted", purpose)
    averaged = scores.mixture_predicted
    return vote(predicted, scores.weights)[0] if averaged is None else averaged


def _wasserstein(first: Scores, second: Scores) -> Floats:
    offsets = np.zeros(1)
    if first.scales is not None:
        slices = int(np.clip(8192 // (first.n_members + second.n_members), 128, 512))
        edges = scipy.special.ndtri(np.linspace(0, 1, slices + 1))
        offsets = -np.diff(np.exp(-(edges**2) / 2)) * slices / np.sqrt(2 * np.pi)  # their means
    means = np.vstack([column(scores, "means", _PURPOSE) for scores in (first, second)])
    scales = np.zeros_like(means)
    if first.scales is not None and second.scales is not None:
        scales = np.vstack([first.scales, second.scales])
    masses = np.append(first.weights, -second.weights).repeat(len(offsets)) / len(offsets)

    def work(rows: slice) -> Floats:
        points = means.T[rows, :, None] + scales.T[rows, :, None] * offsets
        points = points.reshape(len(points), -1)
        order = points.argsort(axis=1)
        steps = np.diff(np.take_along_axis(points, order, axis=1))
        return np.asarray((abs(masses[order].cumsum(axis=1)[:, :-1]) * steps).sum(axis=1))

    return np.concatenate(map_tiles(work, first.n_examples, len(masses)))
