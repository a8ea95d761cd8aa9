"""The report's guarantees in words."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pacdiag._words import number
from pacdiag.bounds.certificate import Certificate, claim, confidence_words, shown
from pacdiag.report.layout import paragraph, table

if TYPE_CHECKING:
    from pacdiag.report.report import Report

_LOSSES = {"zero_one": "error", "log": "log loss"}
_WEIGHTS = {"direct": "fixed in advance", "cross": "its own"}


def headlines(report: Report) -> Iterator[str]:
    for loss in _LOSSES:
        if first := next((c for c in report.certificates if c.loss == loss), None):
            yield claim(first) + _caveat(first, report.n_classes)


def assumption(report: Report) -> str:
    unseen = "that played no part in training or choosing the members or the prior"
    if report.out_of_bag_errors:
        unseen = "and that those marked out of bag played no part in making that member"
    units = "groups" if report.n_groups else "examples"
    return f"This assumes independent {units}, drawn like the new data, {unseen}."


def section(report: Report, title: str = "4. Guarantees") -> Iterator[str]:
    by_loss = {loss: [c for c in report.certificates if c.loss == loss] for loss in _LOSSES}
    missing = dict.fromkeys(
        reason for path, reason in report.unavailable.items() if path.startswith("certificates")
    )
    if not report.certificates:
        yield f"{title}: none"
        yield from paragraph(*missing)
        return
    yield title
    each = ", each on its own" * all(by_loss.values())
    level = confidence_words(report.certificates[0].delta)
    yield from paragraph(f"With probability at least {level}{each}:")
    for headline in headlines(report):
        yield from paragraph(headline, bullet="- ")
    yield from paragraph(assumption(report))

    rows = [["loss", "of the", "bound", "empirical", "at most", "by kl", "for weights"]]
    for loss, own in by_loss.items():
        for _, alike in itertools.groupby(own, lambda c: (c.predictor, c.among)):
            first, *others = alike
            name = first.bound.replace("_", " ") + " (of 2)" * (len(first.among) > 1)
            observed = f"{first.empirical:.2%}" if loss == "zero_one" else number(first.empirical)
            values = ["vacuous" if c.vacuous else shown(c) for c in (first, *others)]
            weights = _WEIGHTS.get(first.bound, "fixed or tuned")
            rows.append(
                [_LOSSES[loss], first.predictor, name, observed, *[*values, ""][:2], weights]
            )
    if not by_loss["log"]:
        rows = [row[:5] + row[6:] for row in rows]
    yield from table(rows, "<<<" + ">" * (len(rows[0]) - 4) + "<")
    tuned = (
        "The cross rows are for other weights, fitted on half the examples; the JSON has them. If "
        "yours were chosen without these examples, pass weights_fixed=True (--weights-fixed)."
    )
    yield from paragraph(
        "Quote the headlines, or a row chosen beforehand, not the least.",
        tuned * any(c.bound == "cross" for c in report.certificates),
        *missing,
    )


def _caveat(headline: Certificate, classes: int | None) -> str:
    if headline.vacuous:
        return ", which is vacuous: it is the largest possible loss."
    if classes and headline.value >= (
        math.log(classes) if headline.loss == "log" else 1 - 1 / classes
    ):
        return ", which is no better than a uniform guess."
    return "."
