"""What a figure accepts in place of the result that it draws."""

from collections.abc import Callable
from typing import TypeVar

from pacdiag._errors import InputError, Unavailable
from pacdiag.report.diagnose import diagnose
from pacdiag.report.report import Report
from pacdiag.scoring.scores import Scores

_R = TypeVar("_R")


def scores_of(source: object) -> Scores:
    """Return `Scores` as they are, or those behind a fresh report. Anything else is refused."""
    if isinstance(source, Report):
        if source._scores is None:
            raise Unavailable(
                "This figure needs the examples, which a stored report lacks.", code="stored_report"
            )
        return source._scores
    if not isinstance(source, Scores):
        raise InputError(
            f"This figure cannot be drawn from a {type(source).__name__}.", code="not_scores"
        )
    return source


def report_of(source: object) -> Report:
    """Return a report as it is, or diagnose `Scores`."""
    return source if isinstance(source, Report) else diagnose(scores_of(source))


def result_of(source: object, kind: type[_R], measure: Callable[[Scores], _R]) -> _R:
    """Return a result of this kind as it is, or run its measure with the defaults."""
    return source if isinstance(source, kind) else measure(scores_of(source))


def not_in_report(report: Report, path: str) -> Unavailable:
    """Return the error for a result that the report lacks, with the reason that it recorded."""
    return Unavailable(report.unavailable[path], code="not_in_report", path=path)
