"""Where the Jensen gap comes from: which classes, and which examples."""

from dataclasses import dataclass

import numpy as np

from pacdiag._errors import check_count
from pacdiag._results import Result
from pacdiag._types import Floats
from pacdiag.losses.registry import choose_loss, convex_losses
from pacdiag.measures.estimates import interval_table
from pacdiag.numerics.grouping import Grouping
from pacdiag.scoring.scores import Scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GapSources(Result):
    """The result of `gap_sources`.

    Attributes
    ----------
    loss, confidence_level
    classes, class_sizes, class_gaps, class_intervals
        For each label that occurs: its name, its number of rows, their mean gap, and that mean's
        asymptotic interval. Empty where there are no class labels.
    examples, example_gaps
        The rows with the largest gaps, largest first.
    largest_share : float or None
        Their share of the gap summed over all rows.
    """

    loss: str
    classes: tuple[str, ...]
    class_sizes: tuple[int, ...]
    class_gaps: Floats
    class_intervals: Floats
    examples: tuple[int, ...]
    example_gaps: Floats
    largest_share: float | None
    confidence_level: float


def gap_sources(
    scores: Scores, loss: str | None = None, *, largest: int = 10, confidence_level: float = 0.95
) -> GapSources:
    """Break the Jensen gap down by true class, and find the examples where it is largest.

    ``loss`` is "log" or "squared". A large gap means that some member was far more wrong there
    than the mixture.

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(means=[[1.0, 0.0], [1.0, 4.0]], labels=[1.0, 2.0])
    >>> result = pacdiag.gap_sources(scores, largest=1)
    >>> result.examples, result.example_gaps
    ((1,), array([4.]))
    """
    chosen = choose_loss(loss, convex_losses(), scores).of(scores, "The Jensen gap")
    gaps = chosen.terms(scores.weights).jensen_gap
    top = np.argsort(-gaps, kind="stable")[: check_count("largest", largest)]

    labels = scores.labels if scores.kind == "class_scores" else None
    seen, sizes = np.unique([] if labels is None else labels, return_counts=True)
    order = np.argsort([] if labels is None else labels, kind="stable")
    by_class = np.split(order, np.cumsum(sizes))[:-1]
    groups = scores.groups
    parts = ((Grouping(len(r), None if groups is None else groups[r]), gaps[r]) for r in by_class)
    means, intervals = interval_table(parts, confidence_level)
    names, total = scores.class_names, gaps.sum()
    return GapSources(
        loss=chosen.name,
        classes=tuple(names[k] if names else str(k) for k in seen.tolist()),
        class_sizes=tuple(sizes.tolist()),
        class_gaps=means,
        class_intervals=intervals,
        examples=tuple(top.tolist()),
        example_gaps=gaps[top],
        largest_share=float(gaps[top].sum() / total) if 0 < total < np.inf else None,
        confidence_level=confidence_level,
    )
