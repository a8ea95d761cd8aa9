"""Which columns of a table are the predictions."""

import re
from collections.abc import Sequence

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Kind
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.cells import folded
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.given import KnownLabels, Options
from pacdiag.files.roles.label_columns import are_flags, submitted_column
from pacdiag.files.roles.spelling import (
    FAMILIES,
    are_among,
    family,
    marked_singly,
    without_family_word,
)
from pacdiag.predictions.values import mostly_probabilities, sample_rows

#: What `pred_label`, `pred_std` and their like hold: no member of the family `pred_`.
_COMPANIONS = ("votes", *usual_names.SCALES, "var", "variance", "lower", "upper")
_CHOOSE = "Choose the columns with key= (--key), once for each or as a pattern such as 'prob_*'."


def prediction_columns(
    table: Table, free: Sequence[str], options: Options, labels: KnownLabels
) -> dict[str, str]:
    """Return the columns of the predictions, with the class or member that each names."""
    keys = table.require(options.keys) if options.keys else _choose(table, free, options, labels)
    if labels.are_text and are_among(labels.seen, keys):  # such as Class_1
        return {key: key for key in keys}
    return without_family_word(keys, [word for _, word in FAMILIES])


def kind_of(columns: Sequence[str]) -> Kind | None:
    """Return the kind that the names of the prediction columns imply, if any."""
    if len(columns) == 1 and (kind := usual_names.kind_of(columns[0])):
        return kind
    marking = (kind for kind, word in FAMILIES if len(family(columns, word)) == len(columns))
    return next(marking, None)


def _choose(table: Table, free: Sequence[str], options: Options, labels: KnownLabels) -> list[str]:
    if submitted := submitted_column(free):
        return [submitted]
    numeric = [key for key in free if table.columns[key].holds_numbers]
    listed = options.classes.values
    if listed and isinstance(listed[0], str) and (named := _named_after(listed, numeric)):
        return named
    seen = labels.seen
    are_names = seen is not None and seen.dtype.kind in "Ub" and len(seen) > 1
    if seen is not None and are_names and (named := _named_after(seen.tolist(), numeric)):
        return _with_unseen_classes(table, named, numeric)

    candidates = [key for key in numeric if not usual_names.is_bookkeeping(key)]
    marked, passed_over = _by_usual_name(table, numeric, candidates, options.kind)
    if marked:
        return marked
    unmarked = _unmarked(table, free, candidates, labels)
    if passed_over and not _sum_to_one(table, unmarked):
        raise _ambiguous(table, list(dict.fromkeys(passed_over + unmarked)))
    return unmarked


def _named_after(classes: Sequence[object], keys: Sequence[str]) -> list[str]:
    """Return the columns that have the classes' names, if every class has one."""
    names = set(map(folded, classes))
    named = [key for key in keys if folded(key) in names]
    return named if set(map(folded, named)) == names else []


def _by_usual_name(
    table: Table, numeric: Sequence[str], candidates: Sequence[str], kind: Kind | None
) -> tuple[list[str], list[str]]:
    """Return the columns that the first fitting word marks, such as ``prob_*`` or ``pred``.

    Also return the columns of a usual name that were passed over, since others hold fractions.
    """
    # A family goes by its own names: `prob_train` and `prob_id` may well be classes.
    markable = [key for key in numeric if usual_names.plain(key) not in _COMPANIONS]
    passed_over: list[str] = []
    for _, word in sorted(FAMILIES, key=lambda entry: kind is None or entry[0] != kind):
        is_word = re.compile(word).fullmatch
        alone = [key for key in candidates if is_word(usual_names.plain(key))]
        marked = family(markable, word)
        if len(marked) > 1 and not set(marked) <= set(alone):
            rivals = [key for key in alone if key not in marked and _are_scores(table, key)]
            if not rivals:
                return list(marked), []
            alone = [*rivals, *marked]
        if len(alone) > 1:
            raise _ambiguous(table, alone)
        if alone and usual_names.plain(alone[0]) != "mean" and _are_scores(table, alone[0]):
            return alone, []

        lone_candidates = (key for key in candidates if usual_names.plain(key) not in _COMPANIONS)
        if chosen := alone or marked_singly(lone_candidates, word):
            if not any(_are_scores(table, key) for key in set(candidates) - set(chosen)):
                return chosen, []
            passed_over += alone
    return [], passed_over


def _ambiguous(table: Table, keys: Sequence[str]) -> InputError:
    return InputError(
        f"{table}: the predictions could be any of {some(keys)}. {_CHOOSE}",
        code="ambiguous_predictions",
        file=str(table.path),
        keys=tuple(keys),
    )


def _are_scores(table: Table, key: str) -> bool:
    """Say whether a column has fractions. One that is text is of fractions with a faulty cell."""
    column = table.columns[key]
    return column.is_text or column.has_fractions


def _sum_to_one(table: Table, keys: Sequence[str]) -> bool:
    columns = [table.columns[key] for key in keys]
    if len(columns) < 2 or any(column.is_text for column in columns):
        return False
    return mostly_probabilities(np.column_stack([sample_rows(c.values) for c in columns]))


def _with_unseen_classes(table: Table, named: list[str], numeric: Sequence[str]) -> list[str]:
    """Add the classes that no example has, which only a sum of 1 tells from other columns."""
    unseen = set(numeric) - set(named)
    others = [
        key
        for key in numeric
        if key in unseen and not usual_names.is_bookkeeping(key) and _are_scores(table, key)
    ]
    if not others:
        return named
    together = {*named, *others}
    for keys in [key for key in numeric if key in together], named:
        if _sum_to_one(table, keys):
            return keys
    raise InputError(
        f"{table}: no label is {some(others)}, so those columns may or may not be classes. List "
        "the classes with classes= (--classes).",
        code="ambiguous_classes",
        file=str(table.path),
        keys=tuple(others),
    )


def _unmarked(
    table: Table, free: Sequence[str], candidates: list[str], labels: KnownLabels
) -> list[str]:
    """Choose among columns whose names say nothing."""
    if scores := [key for key in candidates if _are_scores(table, key)]:
        # A member that only says 0 or 1, or a class of probability 0, is written in integers.
        with_flags = [
            key for key in candidates if _are_scores(table, key) or are_flags(table.columns[key])
        ]
        return with_flags if with_flags != scores and _sum_to_one(table, with_flags) else scores
    if labels.seen is not None and labels.are_text and not labels.numerals:
        is_label = set(labels.seen.tolist()).__contains__
        texts = {key: table.columns[key].text for key in free if table.columns[key].is_text}
        candidates = [key for key, text in texts.items() if text.where(is_label).mean() > 0.5]
    if not candidates:
        raise InputError(
            f"{table}: found no predictions among {some([*table], 20)}. {_CHOOSE}",
            code="no_predictions",
            file=str(table.path),
        )
    return candidates
