"""``compare`` and ``shift``: many ensembles on the same examples, or one under many conditions."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from pacdiag._errors import InputError, Unavailable, check_choice, check_fraction
from pacdiag._results import Interval, Result
from pacdiag._types import Floats
from pacdiag._words import number
from pacdiag.losses import registry
from pacdiag.measures.calibration import calibration
from pacdiag.measures.decomposition import decompose
from pacdiag.measures.estimates import difference, mean, standard_error
from pacdiag.measures.fidelity import check_same_examples, predicted_classes
from pacdiag.measures.regime import regime_test
from pacdiag.predictions.predictions import Predictions
from pacdiag.report.report import Report
from pacdiag.report.tables import Table
from pacdiag.report.text import LOSSES
from pacdiag.scoring.score import score
from pacdiag.scoring.scores import Scores, grouping_of, require_scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Result):
    """One row of a table: means over an ensemble's repetitions, of which there may be one.

    Attributes
    ----------
    name, n_members, repetitions
    loss, best_loss, jensen_gap, accuracy, ece : float or None
    loss_sd : float or None
        The standard deviation over the repetitions.
    verdicts : tuple of str
        Each repetition's regime.
    """

    name: str
    n_members: int
    repetitions: int
    loss: float
    loss_sd: float | None
    best_loss: float
    jensen_gap: float | None
    accuracy: float | None
    ece: float | None
    verdicts: tuple[str, ...]

    def _cells(self, loss: str) -> dict[str, str]:
        counts = Counter(self.verdicts).most_common()
        spread = "" if self.loss_sd is None else f" ± {number(self.loss_sd)}"
        return {
            LOSSES[loss] + " of the vote" * (loss == "zero_one"): number(self.loss) + spread,
            "Jensen gap": "" if self.jensen_gap is None else number(self.jensen_gap),
            "accuracy": "" if self.accuracy is None else f"{self.accuracy:.2%}",
            "ECE": "" if self.ece is None else f"{self.ece:.4f}",
            "regime": ", ".join(f"{n} " * (self.repetitions > 1) + name for name, n in counts),
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Compared(Summary):
    """A `Summary`, with its differences from the baseline; None for the baseline itself."""

    loss_difference: float | None
    loss_difference_interval: Interval | None
    accuracy_difference: float | None
    accuracy_difference_interval: Interval | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Table):
    """The result of `compare`. Print it, or use `to_json`, `to_csv`, `to_markdown`, `to_latex`.

    Attributes
    ----------
    rows
        One an ensemble, with ``name``, ``n_members``, ``repetitions``, ``loss``, ``loss_sd``,
        ``best_loss``, ``jensen_gap``, ``accuracy``, ``ece``, ``verdicts``, and
        ``loss_difference`` and ``accuracy_difference`` from the baseline, with their intervals.
    loss, baseline, n_examples, alpha, tolerance
    """

    _what = "comparison"
    rows: tuple[Compared, ...]
    loss: str
    baseline: str
    n_examples: int
    alpha: float
    tolerance: float

    def _cells(self) -> list[list[str]]:
        records = []
        for row in self.rows:
            cells = {"ensemble": row.name, "members": str(row.n_members), **row._cells(self.loss)}
            loss, points = row.loss_difference, row.accuracy_difference
            cells["loss vs baseline"] = (
                ""
                if loss is None
                else f"{number(loss)} {row.loss_difference_interval or ''}".strip()
            )
            ends = ", ".join(f"{100 * end:.2f}" for end in row.accuracy_difference_interval or ())
            cells["accuracy vs baseline"] = (
                "" if points is None else f"{100 * points:.2f}" + f" [{ends}]" * bool(ends)
            )
            records.append(cells)
        return [list(records[0]), *(list(cells.values()) for cells in records)]

    def _caption(self) -> str:
        caption = (
            f"The baseline is {self.baseline!r}. Brackets are approximate "
            f"{100 * (1 - self.alpha):.10g}% intervals, paired over n = {self.n_examples:,}, "
            f"each on its own. Accuracy differs in percentage points. {_tested(self)}"
        )
        if any(row.repetitions > 1 for row in self.rows):
            return (
                f"{caption} ± is the standard deviation over repetitions; the intervals allow for "
                "it where there are several."
            )
        return f"{caption} They are about these trained ensembles, not about training them again."


def compare(
    ensembles: Mapping[str, Any],
    labels: Any = None,
    *,
    baseline: str | None = None,
    loss: str | None = None,
    alpha: float = 0.05,
    tolerance: float = 0.01,
) -> Comparison:
    """Tabulate ensembles on the same examples, with paired intervals on their differences.

    With repetitions, the variance between them is added to that between the examples, and the
    interval uses Student's t. That counts some noise twice, and so errs on the wide side.

    Parameters
    ----------
    ensembles : dict
        From names to `Scores`, `Predictions`, fresh reports or logits. A list of the first three
        holds repetitions of one ensemble, as from different seeds.
    labels : [examples], optional
        For those that have none.
    baseline : str, optional
        The first, by default.
    loss : {"log", "zero_one", "squared"}, optional
        By default the first of these that all the ensembles have; the 0-1 loss is the vote's.
    alpha, tolerance : float
        Of the regime test, which is run afresh. Intervals have level ``1 - alpha``.

    Examples
    --------
    >>> import pacdiag
    >>> low, high = [[[1.0, 2.0]] * 4], [[[1.0, 3.0]] * 4]
    >>> table = pacdiag.compare({"low": low, "high": high}, labels=[1, 1, 1, 0])
    >>> round(table.rows[1].loss_difference, 4)
    0.0637
    """
    tail = check_fraction("alpha", alpha) / 2
    runs = {str(name): own for name, own in _scored(ensembles, labels).items()}
    check_choice("baseline", baseline := next(iter(runs)) if baseline is None else baseline, runs)
    first = runs[baseline][0]
    for name, own in runs.items():
        for each in own:
            check_same_examples(first, each, repr(name))
            if (each.groups is None) != (first.groups is None):
                raise InputError(f"Only one of {name!r} and {baseline!r} has groups.")
    loss = loss or _common_loss(runs)
    terms = {name: _terms(own, loss) for name, own in runs.items()}
    rows = []
    for name, own in runs.items():
        fields: dict[str, Any] = {}
        for key, values in terms[name].items():
            base = None if name == baseline else terms[baseline][key]
            paired = (None, None) if values is None or base is None else _paired(values, base, tail)
            fields[f"{key}_difference"], fields[f"{key}_difference_interval"] = paired
        rows.append(Compared(name=name, **_summary(own, loss, alpha, tolerance), **fields))
    return Comparison(
        rows=tuple(rows),
        loss=loss,
        baseline=baseline,
        n_examples=grouping_of(first).count,
        alpha=alpha,
        tolerance=tolerance,
    )


def _scored(given: Mapping[Any, Any], labels: Any) -> dict[Any, list[Scores]]:
    if not isinstance(given, Mapping) or not given:
        raise InputError("Pass a dict from names to predictions, with at least one entry.")
    runs = {}
    for name, value in given.items():
        made = Scores | Predictions | Report
        repeated = isinstance(value, list | tuple) and value and isinstance(value[0], made)
        try:
            runs[name] = [_as_scores(each, labels) for each in (value if repeated else [value])]
        except InputError as error:
            raise InputError(f"{name!r}: {error}") from None
        if len({each.n_members for each in runs[name]}) > 1:
            raise InputError(f"The repetitions of {name!r} differ in their numbers of members.")
    return runs


def _as_scores(value: Any, labels: Any) -> Scores:
    if isinstance(value, Report):
        if value._scores is None:
            raise InputError("A stored report has no examples to pair. Pass the predictions.")
        value = value._scores
    if not isinstance(value, Scores):
        labelled = isinstance(value, Predictions) and value.labels is not None
        value = score(value, None if labelled else labels)
    if value.labels is None and value.log_likelihoods is None:
        raise InputError("There are no labels: pass labels= (--labels), to score if you use it.")
    return require_scores(value)


def _common_loss(runs: Mapping[Any, Sequence[Scores]]) -> str:
    tables = [each for own in runs.values() for each in own]
    if all(each.log_likelihoods is not None for each in tables):
        return "log"
    return "squared" if tables[0].kind == "means" else "zero_one"


def _terms(runs: Sequence[Scores], loss: str) -> dict[str, Floats | None]:
    """Return the loss and the accuracy of each repetition on each independent unit."""
    grouping = grouping_of(runs[0])
    losses = [
        registry.choose_loss(loss, registry.LOSSES, s).of(s, "Comparing").ensemble_losses(s.weights)
        for s in runs
    ]
    right = None
    if loss == "log" and all(each.predicted is not None for each in runs):
        right = grouping.means(
            np.array([predicted_classes(s, "Accuracy") == s.labels for s in runs], float)
        )
    return {"loss": grouping.means(np.array(losses)), "accuracy": right}


def _paired(own: Floats, base: Floats, tail: float) -> tuple[float | None, Interval | None]:
    changes = difference(own.mean(axis=0), base.mean(axis=0))
    value, error = mean(changes), standard_error(changes)
    if value is None or error is None:
        return value, None
    parts = [(error, len(changes) - 1)]
    parts += [(standard_error(runs.mean(axis=1)) or 0.0, len(runs) - 1) for runs in (own, base)]
    total = math.hypot(*(part for part, _ in parts))
    if total > 0:  # Welch and Satterthwaite's degrees of freedom
        freedom = 1 / sum((part / total) ** 4 / own for part, own in parts if part)
        total *= -float(scipy.special.stdtrit(freedom, tail))
    return value, Interval(value - total, value + total)


def _summary(runs: Sequence[Scores], loss: str, alpha: float, tolerance: float) -> dict[str, Any]:
    def average(values: Sequence[float | None]) -> float | None:
        return None if None in values else mean(np.array(values))

    parts, verdicts = [decompose(each, loss) for each in runs], []
    with suppress(Unavailable):
        if loss != "zero_one":
            tests = (regime_test(s, alpha=alpha, tolerance=tolerance, loss=loss) for s in runs)
            verdicts = [test.verdict for test in tests]
    losses, right = np.array([part.ensemble_loss for part in parts]), _terms(runs, loss)["accuracy"]
    error = standard_error(losses)
    return {
        "n_members": runs[0].n_members,
        "repetitions": len(runs),
        "loss": mean(losses),
        "loss_sd": None if error is None else error * math.sqrt(len(runs)),
        "best_loss": average([part.member_losses.min() for part in parts]),
        "jensen_gap": average([part.jensen_gap for part in parts]),
        "accuracy": None if right is None else mean(right),
        "ece": average(
            [
                calibration(s).ece if s.kind == "class_scores" and loss == "log" else None
                for s in runs
            ]
        ),
        "verdicts": tuple(verdicts),
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Condition(Summary):
    """A `Summary` under one condition, which may have a ``severity``."""

    severity: float | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shift(Table):
    """The result of `shift`, in the formats of a comparison, with a ``severity`` in each row."""

    _what = "shift"
    rows: tuple[Condition, ...]
    loss: str
    alpha: float
    tolerance: float

    def _cells(self) -> list[list[str]]:
        body = [
            [
                row.name,
                "" if row.severity is None else f"{row.severity:g}",
                *row._cells(self.loss).values(),
            ]
            for row in self.rows
        ]
        return [["condition", "severity", *self.rows[0]._cells(self.loss)], *body]

    def _caption(self) -> str:
        return _tested(self)


def _tested(table: Comparison | Shift) -> str:
    if not any(row.verdicts for row in table.rows):
        return ""
    settings = f"alpha {table.alpha:g} and tolerance {table.tolerance:g}"
    return f"Each regime is tested on its own, at {settings}."


def shift(
    conditions: Mapping[Any, Any],
    labels: Any = None,
    *,
    loss: str | None = None,
    alpha: float = 0.05,
    tolerance: float = 0.01,
) -> Shift:
    """Tabulate one ensemble under several conditions, whose examples may differ.

    The keys are names, or pairs such as ``("blur", 3)`` of a corruption and its severity. The
    values and the options are as in `compare`.

    Examples
    --------
    >>> import pacdiag
    >>> clean, blurred = [[[0.0, 2.0]] * 2], [[[0.0, 2.0], [1.0, 0.0]]]
    >>> table = pacdiag.shift({"clean": clean, ("blur", 3): blurred}, labels=[1, 1])
    >>> [(row.severity, row.accuracy) for row in table.rows]
    [(None, 1.0), (3.0, 0.5)]
    """
    runs, rows = _scored(conditions, labels), []
    loss = loss or _common_loss(runs)
    for key, own in runs.items():
        name, *severity = key if isinstance(key, tuple) else [key]
        if len(severity) > 1 or not all(isinstance(s, int | float | np.number) for s in severity):
            raise InputError(f"A condition is a name, or a name and a number; got {key!r}.")
        level = float(severity[0]) if severity else None
        rows.append(
            Condition(name=str(name), severity=level, **_summary(own, loss, alpha, tolerance))
        )
    if len({row.n_members for row in rows}) > 1:
        raise InputError("The conditions have different members. For ensembles, use compare.")
    return Shift(rows=tuple(rows), loss=loss, alpha=alpha, tolerance=tolerance)
