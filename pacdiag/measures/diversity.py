"""How the members differ from each other, pair by pair."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacdiag._errors import Unavailable, check_choice
from pacdiag._results import Result
from pacdiag._types import Array, Floats
from pacdiag.predictions.arrays import member_index
from pacdiag.scoring.log_probs import sum_over_log_probs
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores

MEASURES = ("disagreement", "double_fault", "error_correlation", "q_statistic", "kl")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diversity(Result):
    """The result of `diversity`.

    Attributes
    ----------
    measure, names
    matrix : ndarray, [members, members]
        NaN where it is undefined, as the correlation with a member that never errs is.
    mean : float or None
        Over the pairs of different members for which it is defined.
    """

    measure: str
    names: tuple[str, ...]
    matrix: Floats
    mean: float | None


def diversity(scores: Scores, measure: str = "disagreement") -> Diversity:
    """Compare every pair of members.

    With a, b, c and d the shares of examples on which both, only the first, only the second and
    neither are wrong, the measures are

    - ``"disagreement"``: the share on which the predicted classes differ. It needs no labels.
    - ``"double_fault"``: a.
    - ``"error_correlation"``: the correlation of being wrong or, for regression, of the residuals.
    - ``"q_statistic"``: Yule's (a d - b c) / (a d + b c).
    - ``"kl"``: the mean KL(row member || column member) in nats, from class scores or Gaussians.

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(votes=[[0, 1, 1, 2], [0, 1, 2, 0]], labels=[0, 0, 1, 2])
    >>> pacdiag.diversity(scores).mean, pacdiag.diversity(scores, "double_fault").mean
    (0.5, 0.25)
    """
    check_choice("measure", measure, MEASURES)
    purpose, shares = f"The pairwise {measure}", grouping_of(require_scores(scores)).shares
    if scores.n_members < 2:
        raise Unavailable(
            f"{purpose} needs a pair of members; there is one.", code="too_few_members"
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        if measure == "disagreement":
            matrix = disagreements(column(scores, "predicted", purpose), shares)
        elif measure == "kl":
            matrix = _divergences(scores, shares, purpose)
        elif measure == "error_correlation" and scores.kind == "means":
            errors = column(scores, "means", purpose) - column(scores, "labels", purpose)
            matrix = np.cov(errors, aweights=shares, ddof=0)
            matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        else:
            wrong = column(scores, "predicted", purpose) != column(scores, "labels", purpose)
            matrix = _from_errors(measure, wrong, shares)
    pairs = matrix[~np.eye(len(matrix), dtype=bool) & ~np.isnan(matrix)]
    mean = float(pairs.mean()) if pairs.size else None
    return Diversity(measure=measure, names=scores.names, matrix=matrix, mean=mean)


def disagreements(predicted: Array, shares: Floats) -> Floats:
    """Return the share of the examples on which each pair of members predicts different classes."""
    upper = np.zeros((len(predicted), len(predicted)))
    for m, classes in enumerate(predicted):
        upper[m, m + 1 :] = np.einsum("mi,i->m", predicted[m + 1 :] != classes, shares)
    return upper + upper.T


def _from_errors(measure: str, wrong: Array, shares: Floats) -> Floats:
    both, first, neither = (
        (one * shares) @ other.T
        for one, other in [(wrong, wrong), (wrong, ~wrong), (~wrong, ~wrong)]
    )
    if measure == "double_fault":
        return np.asarray(both)
    alike, unlike = both * neither, first * first.T
    if measure == "q_statistic":
        return np.asarray((alike - unlike) / (alike + unlike))
    spreads = np.sqrt(alike.diagonal())
    return np.asarray((alike - unlike) / np.outer(spreads, spreads))


def _divergences(scores: Scores, shares: Floats, purpose: str) -> Floats:
    if scores.means is not None and scores.scales is not None:
        means, scales = scores.means, scores.scales
        rows = (
            np.log(scales / sd) + (sd**2 + (mean - means) ** 2) / (2 * scales**2) - 0.5
            for mean, sd in zip(means, scales, strict=True)
        )
        return np.array([row @ shares for row in rows])

    def work(logs: Floats, rows: slice) -> Floats:
        mass = (np.exp(logs) * shares[rows, None]).reshape(len(logs), -1)
        zero = np.isneginf(logs).reshape(mass.shape)
        cross = mass @ np.where(zero, 0, logs.reshape(mass.shape)).T
        if zero.any():
            cross[mass @ zero.T > 0] = -np.inf
        return np.asarray(cross.diagonal()[:, None] - cross)

    return np.maximum(sum_over_log_probs(work, scores, needed_for=purpose), 0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NormalisedDiversity(Result):
    """The result of `normalised_diversity`.

    Attributes
    ----------
    names, base, n_classes
    accuracies, diversities : ndarray, [members]
        A diversity is NaN for a member that never errs.
    """

    names: tuple[str, ...]
    base: int
    n_classes: int | None
    accuracies: Floats
    diversities: Floats

    def limits(self, accuracy: Any) -> tuple[Floats, Floats]:
        """Return the two reference curves at these accuracies. They bound nothing.

        The lower is for the base member with some of its answers redrawn at random. The upper is
        for a member that errs independently of it, and evenly over the wrong classes.
        """
        if self.n_classes is None:
            raise Unavailable(
                "The limit curves need the number of classes: pass classes=.",
                code="needs_class_count",
            )
        a, b, others = np.asarray(accuracy, float), self.accuracies[self.base], self.n_classes - 1
        upper = b * (1 - a) + a * (1 - b) + (1 - a) * (1 - b) * (others - 1) / others
        with np.errstate(invalid="ignore", divide="ignore"):
            return (b - a) / (b - (1 - b) / others) / (1 - a), upper / (1 - a)


def normalised_diversity(scores: Scores, base: int | str | None = None) -> NormalisedDiversity:
    """Return each member's disagreement with a base member, divided by its own error rate.

    This is the diversity of Fort et al., which does not reward a member merely for being wrong.
    ``base`` is a name or an index, and by default the most accurate member.

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(votes=[[0, 0, 0, 1], [0, 0, 1, 0]], labels=[0, 0, 0, 0])
    >>> pacdiag.normalised_diversity(scores, base=0).diversities
    array([0., 2.])
    """
    purpose, shares = "Normalised diversity", grouping_of(require_scores(scores)).shares
    predicted = column(scores, "predicted", purpose)
    errors = (predicted != column(scores, "labels", purpose)) @ shares
    base = int(errors.argmin()) if base is None else member_index(base, scores.names, "base")
    return NormalisedDiversity(
        names=scores.names,
        base=base,
        n_classes=scores.n_classes,
        accuracies=1 - errors,
        diversities=(predicted != predicted[base]) @ shares / np.where(errors > 0, errors, np.nan),
    )
