"""The report's guarantees in words."""

import itertools
from collections.abc import Iterator, Sequence

from pacdiag._words import number
from pacdiag.bounds import registry
from pacdiag.bounds.certificate import Certificate, claim, confidence_words, shown
from pacdiag.losses.registry import LOSSES
from pacdiag.report.findings import Findings
from pacdiag.report.plain_text import paragraph, table

#: The columns of the table, and the side that each is aligned to.
_COLUMNS = {
    "loss": "<",
    "of the": "<",
    "bound": "<",
    "empirical": ">",
    "at most": ">",
    "by kl": ">",
    "for weights": "<",
}


def headlines(report: Findings) -> Iterator[str]:
    """Yield the claim to quote for each loss, which is its first certificate's."""
    for certificates in _by_loss(report):
        yield claim(certificates[0]) + _caveat(certificates[0], report.n_classes)


def assumption(report: Findings) -> str:
    unseen = "that played no part in training or choosing the members or the prior"
    if report.out_of_bag_errors:
        unseen = "and that those marked out of bag played no part in making that member"
    units = "groups" if report.n_groups else "examples"
    return f"This assumes independent {units}, drawn like the new data, {unseen}."


def section(report: Findings, title: str = "4. Guarantees") -> Iterator[str]:
    """Yield the headlines, the table of all certificates, and the reasons for missing ones."""
    missing = dict.fromkeys(
        reason for path, reason in report.unavailable.items() if path.startswith("certificates")
    )
    if not report.certificates:
        yield f"{title}: none"
        yield from paragraph(*missing)
        return
    yield title
    level, claims = confidence_words(report.certificates[0].delta), list(headlines(report))
    separately = ", each on its own" if len(claims) > 1 else ""
    yield from paragraph(f"With probability at least {level}{separately}:")
    for headline in claims:
        yield from paragraph(headline, bullet="- ")
    yield from paragraph(assumption(report))
    yield from _table(report)

    advice = ["Quote the headlines, or a row chosen beforehand, not the least."]
    if any(certificate.bound == "cross" for certificate in report.certificates):
        advice.append(
            "The cross rows are for other weights, fitted on half the examples; the JSON has "
            "them. If yours were chosen without these examples, pass weights_fixed=True "
            "(--weights-fixed)."
        )
    yield from paragraph(*advice, *missing)


def _by_loss(report: Findings) -> list[list[Certificate]]:
    """Group the certificates by loss. A rate comes first, since it is the easiest to read."""
    groups: dict[str, list[Certificate]] = {}
    for certificate in report.certificates:
        groups.setdefault(certificate.loss, []).append(certificate)
    return sorted(groups.values(), key=lambda group: not _is_rate(group[0]))


def _is_rate(certificate: Certificate) -> bool:
    return LOSSES[certificate.loss].unit is None


def _table(report: Findings) -> list[str]:
    rows = [
        _row(list(forms))
        for certificates in _by_loss(report)
        for _, forms in itertools.groupby(certificates, lambda c: (c.predictor, c.among))
    ]
    headings = [heading for heading in _COLUMNS if any(row[heading] for row in rows)]
    cells = [[row[heading] for heading in headings] for row in rows]
    return table([headings, *cells], "".join(_COLUMNS[heading] for heading in headings))


def _row(forms: Sequence[Certificate]) -> dict[str, str]:
    """Return the cells of one bound, given by its default inequality and perhaps by kl."""
    first = forms[0]
    name = first.bound.replace("_", " ")
    if len(first.among) > 1:
        name += f" (of {len(first.among)})"
    values = ["vacuous" if form.vacuous else shown(form) for form in forms]
    return {
        "loss": registry.bounded_losses()[first.loss].short_label,
        "of the": first.predictor,
        "bound": name,
        "empirical": f"{first.empirical:.2%}" if _is_rate(first) else number(first.empirical),
        "at most": values[0],
        "by kl": values[1] if len(values) > 1 else "",
        "for weights": _valid_weights(first),
    }


def _valid_weights(certificate: Certificate) -> str:
    bound = registry.bound_of(certificate)
    if bound is None:  # a later release stored this report
        return ""
    if bound.tunes_own_weights:
        return "its own"
    return "fixed or tuned" if bound.allows_tuned_weights else "fixed in advance"


def _caveat(headline: Certificate, n_classes: int | None) -> str:
    if headline.vacuous:
        return ", which is vacuous: it is the largest possible loss."
    loss = registry.bounded_losses()[headline.loss]
    if n_classes and headline.value >= loss.of_uniform_guess(n_classes):
        return ", which is no better than a uniform guess."
    return "."
