"""The probability of the predicted class, which looks like that of class 1 and is refused."""

import math
from collections.abc import Sequence

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array, Kind
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.advice import option
from pacdiag.files.roles.evidence import CLEAR, TELLING_ROWS, rise, sampled_rows
from pacdiag.files.roles.given import KnownLabels
from pacdiag.files.roles.prediction_columns import Chosen
from pacdiag.files.roles.spelling import marked_singly
from pacdiag.predictions.values import are_whole


def check_columns(chosen: Chosen) -> None:
    """Refuse a column that stands beside predicted classes, or whose values give it away."""
    if chosen.options.kind or not chosen.are_numbers:
        return
    table, labels = chosen.table, chosen.labels
    for key in chosen.keys:
        values = table.columns[key].values
        if not _may_be_confidence(values, chosen.kind, labels):
            continue
        if votes := _vote_keys(chosen):
            raise _confidence(table, key, f"the confidence in {votes[0]!r}", votes, labels)
        if evidence := _evidence(values, chosen.kind, labels):
            raise _confidence(table, key, evidence, [], labels)


def check_array(
    file: ArrayFile, key: str, values: Array, kind: Kind | None, labels: KnownLabels
) -> None:
    """Refuse an array of one member whose values give it away."""
    if _may_be_confidence(values, kind, labels) and (evidence := _evidence(values, kind, labels)):
        others = [one for one in file if one != key and file.shape(one) == file.shape(key)]
        raise _confidence(file, key, evidence, list(filter(_is_named_as_votes, others)), labels)


def check_not_votes(table: Table, key: str) -> None:
    """Refuse a column that differs from the labels, beside what may be the confidence in it."""
    scores = [column.values for column in table.columns.values() if column.has_fractions]
    if len(scores) != 1 or table.columns[key].has_fractions or table.n_rows < TELLING_ROWS:
        return
    if 1 / table.columns[key].n_distinct <= scores[0].min() <= scores[0].max() <= 1:
        raise InputError(
            f"{table.place(key)}: this differs from the labels, and seems to hold the predicted "
            f"classes. Take those with {option('key', key)}, or save every class's probability.",
            code="labels_differ",
            file=str(table.path),
            column=key,
        )


def _may_be_confidence(values: Array, kind: Kind | None, labels: KnownLabels) -> bool:
    seen = labels.seen
    if seen is None or kind not in ("probs", None) or not are_whole(seen):
        return False
    if values.ndim != 1 or values.dtype.kind != "f" or not values.size:
        return False
    return bool((0.5 if len(seen) <= 2 else 0) <= values.min() <= values.max() <= 1)


def _evidence(values: Array, kind: Kind | None, labels: KnownLabels) -> str | None:
    """Return what the values look like, if they cannot be the probabilities of class 1."""
    seen = labels.seen
    assert seen is not None
    if len(seen) <= 2:
        return "a confidence, since it is never below 0.5" if _is_too_high(values, labels) else None
    are_classes = labels.are_text or (seen[0] >= 0 and set(np.diff(seen).tolist()) == {1})
    return f"one probability for {len(seen)} classes" if are_classes and kind == "probs" else None


def _is_too_high(values: Array, labels: KnownLabels) -> bool:
    """Say whether far fewer rows are of the second class than the values would predict."""
    if labels.values is None or labels.seen is None or labels.values.shape != values.shape:
        return False
    rows = sampled_rows(len(values), 1, labels)
    is_second = labels.values[rows] == labels.seen[-1]
    # Which of two names is the second is not known yet, so the commoner one gets the benefit.
    count = max(is_second.sum(), (~is_second).sum() if labels.are_text else 0)
    spread = math.sqrt(len(rows) * max(float(np.var(is_second)), 0.01))
    total = values[rows].sum(dtype=np.float64)
    return len(rows) >= TELLING_ROWS and bool(total - count > CLEAR * spread)


def _is_named_as_votes(key: str) -> bool:
    return not usual_names.is_label(key) and (
        usual_names.is_prediction(key)
        or usual_names.plain(key) == "predicted"
        or bool(marked_singly([key], "predictions?|predicted|preds?|label|class"))
    )


def _vote_keys(chosen: Chosen) -> list[str]:
    """Return the columns that hold the predicted classes: by their names, and then by values."""
    named, related, labels = [], [], chosen.labels.values
    ignored = [key for name in chosen.options.ignored_keys for key in chosen.table.matching(name)]
    for other in *chosen.other_keys, *ignored:
        column = chosen.table.columns[other]
        if column.n_distinct < 2 or column.has_fractions:
            continue
        if usual_names.is_label(other) or _is_named_as_votes(other):
            named.append(other)
        elif column.n_distinct == 2 and labels is not None and labels.shape == (column.n_rows,):
            rows = chosen.sample.rows
            if abs(rise(column.values[rows] == column.values[0], labels[rows])) > CLEAR:
                related.append(other)
    return named + related


def _confidence(
    file: ArrayFile, key: str, what: str, votes: Sequence[str], labels: KnownLabels
) -> InputError:
    advice = (
        f"Take the predicted classes with {option('key', votes[0])}, or save" if votes else "Save"
    )
    if labels.seen is not None and len(labels.seen) <= 2:
        otherwise = f"If it is the probability of class 1, pass {option('kind', 'probs')}."
    else:
        otherwise = f"If other {file.noun}s hold them or the votes, name those with key= (--key)."
    return InputError(
        f"{file.place(key)}: this looks like {what}. {advice} every class's probability. "
        f"{otherwise}",
        code="confidence_column",
        file=str(file.path),
        column=key,
        votes=votes[0] if votes else None,
    )
