"""Which certificates a report holds. The choice depends on no value in the data."""

import dataclasses
import itertools
from collections.abc import Iterator

from pacdiag._errors import Unavailable
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.certify import INEQUALITIES, certificates, certify
from pacdiag.bounds.request import Request
from pacdiag.scoring.scores import Scores


def guarantees(
    scores: Scores, fixed: bool, delta: float, unavailable: dict[str, str]
) -> tuple[Certificate, ...]:
    """Return each loss's headline and then its other bounds, and record why any are missing."""
    found: list[Certificate] = []
    for loss in "log", "zero_one":
        try:
            found.append(headline := certify(scores, loss, delta=delta, weights_fixed=fixed))
            found += _others(scores, headline, fixed)
        except Unavailable as reason:
            unavailable[f"certificates.{loss}_loss"] = str(reason)
    return tuple(found)


def _others(scores: Scores, headline: Certificate, fixed: bool) -> Iterator[Certificate]:
    request = Request(scores, headline.loss, headline.predictor, scores.weights, headline.delta)
    if headline.loss == "log":
        names = [*["direct"] * fixed, "second_order", "first_order"]
        for name, inequality in list(itertools.product(names, INEQUALITIES))[1:]:
            yield from certificates(
                dataclasses.replace(request, inequality=inequality), [name], fixed
            )
    else:
        if scores.predicted is not None:
            request = dataclasses.replace(request, predictor="vote")
        both = headline.bound == "direct" and headline.predictor == "average"
        yield from certificates(request, [*["direct"] * both, "tandem", "first_order"], fixed)
    countable = headline.loss == "log" or scores.predicted is not None
    if not fixed and countable and scores.out_of_bag is None:
        yield certify(scores, headline.loss, bound="cross", delta=headline.delta)
