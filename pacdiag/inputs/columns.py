"""Which columns of a table are the predictions, and whether each is a class or a member."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag._words import some
from pacdiag.inputs import cells, keys
from pacdiag.inputs.labels import Classes
from pacdiag.inputs.tables import Table, folded, require
from pacdiag.inputs.values import are_whole, probability_rows, sample_rows

#: Words that mark a column of a family, as in ``prob_cat``, ``p0`` or ``resnet_pred``.
_FAMILIES: tuple[tuple[Kind | None, str], ...] = (
    ("logits", r"logits?|log[ _]?prob(?:s|a)?"),
    ("probs", r"probabilit(?:y|ies)|probas?|probs?|softmax"),
    ("log_likelihoods", r"log[ _]?lik(?:elihoods?)?"),
    (None, r"p|scores?|outputs?"),
    (None, r"predictions?|predicted|preds?|hat|yhat|oof"),
    ("means", r"means?|mu"),
    (None, r"class"),
    ("votes", r"votes?"),
)
_LABELS = r"labels?|targets?|true|truth|actual"
_SCALES = r"scales?|stddev|stds?|sd|sigma"
_CHOOSE = "Choose the columns with key= (--key), once for each or as a pattern such as 'prob_*'."


@dataclass(frozen=True)
class Wanted:
    """What is known before the predictions are read. ``seen`` are the distinct labels."""

    keys: Sequence[str]
    kind: Kind | None
    classes: Classes
    member_axis: int | None
    seen: Array | None
    label_columns: int


@dataclass(frozen=True)
class Block:
    """A table's predictions: [rows], or [rows, classes], or a list with a vector a member."""

    values: list[Array]
    kind: Kind | None
    note: str
    member_names: list[str] | None = None
    class_names: list[Any] | None = None
    scales: list[Array] = field(default_factory=list)


def family(columns: Sequence[str], word: str) -> dict[str, str]:
    """Map each column that the word marks to the rest of its name."""
    before = rf"\W*(?:y[ _.]?)?(?:(?:pred|predicted)[ _.])?(?:{word})"
    forms = (
        rf"{before}(?:[ _.]class)?(?:[ _.:]+|[ _]?[(\[]|(?=[-0-9]))(?:y ?= ?)?(.+?)[)\]]?",
        rf"(.+?)[ _.]+(?:{word})",
    )
    for form in forms:
        matches = {key: re.fullmatch(form, key, re.IGNORECASE) for key in columns}
        found = {key: match[1] for key, match in matches.items() if match}
        if len(found) > 1 or (found and len(columns) == 1):
            return found
    return {}


def label_columns(table: Table, wanted: Sequence[str], only_labels: bool) -> dict[str, str]:
    """Return the column of the labels, or those of one-hot or multi-label rows, with names.

    ``only_labels`` says that the table holds no predictions.
    """
    option = "Choose the labels with labels_key= (--labels-key)."
    free = [key for key in table if key not in table.read or key in wanted]
    if wanted:
        if not only_labels and not any(map(table.matching, wanted)):
            return {}
        found = require(table, wanted)
    else:
        found = [key for key in free if keys.plain(key) in keys.LABELS]
        if len(found) > 1:
            raise InputError(f"{table}: the labels could be any of {some(found)}. {option}")
        rest = [key for key in free if not keys.is_bookkeeping(key)]
        if not found and len(marked := family(rest, _LABELS)) > 1:
            found = list(marked)
        if not found and only_labels:
            flags = [key for key in rest if np.isin(table.columns[key], (0, 1)).all()]
            found = flags if len(flags) > 1 else rest
            if len(found) != 1 and len(flags) < 2:
                raise InputError(f"{table}: which of {some([*table], 20)} is the label? {option}")
    return _names(found, [_LABELS, "y"])


def _names(columns: Sequence[str], words: Sequence[str]) -> dict[str, str]:
    """Strip the word that all the columns share, if there is one."""
    families = (family(columns, word) for word in words)
    return next((own for own in families if len(own) == len(columns)), {k: k for k in columns})


def read_block(table: Table, wanted: Wanted) -> Block:
    free = [key for key in table if key not in table.read]
    chosen = require(table, wanted.keys) if wanted.keys else _choose(table, free, wanted)
    names = list(_names(chosen, [word for _, word in _FAMILIES]).values())
    kind = wanted.kind or _kind(chosen)
    is_text = not any(map(table.holds_numbers, chosen))
    values = [table[key] if is_text else table.numbers(key) for key in chosen]
    free = [key for key in free if key not in chosen]

    if len(chosen) == 1:
        note = f"Took the predictions from the column {chosen[0]!r}."
        scales = [table.numbers(k) for k in free if keys.plain(k) in keys.SCALES]
        positive = None if names == chosen else _binary_classes(names[0], values[0], kind, wanted)
        return Block(values, kind, note, class_names=positive, scales=scales[: len(scales) == 1])
    if is_text or not _are_classes(table, names, values, kind, wanted):
        spreads = {folded(name): key for key, name in family(free, _SCALES).items()}
        scales = [table.numbers(spreads[n]) for n in map(folded, names) if n in spreads]
        note = f"Took the columns {some(chosen)} as members."
        return Block(values, kind, note, member_names=names, scales=scales)
    note = f"Took the columns {some(chosen)} as classes."
    return Block([np.column_stack(values)], kind, note, class_names=class_values(names))


def class_values(names: Sequence[str]) -> list[Any] | None:
    """Read the names of columns as labels are read: ``"1"`` is 1. A headerless table has none."""
    if all(re.fullmatch(r"column [0-9]+", name) for name in names):
        return None
    values = cells.typed(names)
    if values.dtype.kind == "f" and not are_whole(values):
        return list(names)
    return list((values if values.dtype.kind == "U" else values.astype(int)).tolist())


def spelled(values: Any) -> list[str]:
    """Spell classes or labels so that equal ones compare equal, such as 1.0, True and "1"."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    return [folded(v) if isinstance(v, str) else f"{float(v):.17g}" for v in items]


def _kind(columns: Sequence[str]) -> Kind | None:
    if len(columns) == 1 and (kind := keys.kind_of(columns[0])):
        return kind
    marked = (kind for kind, word in _FAMILIES if len(family(columns, word)) == len(columns))
    return next(marked, None)


def _choose(table: Table, free: Sequence[str], wanted: Wanted) -> list[str]:
    numeric = [key for key in free if table.holds_numbers(key)]
    if wanted.classes.values and isinstance(wanted.classes.values[0], str):
        listed = set(spelled(wanted.classes.values))
        if len(named := [key for key in numeric if folded(key) in listed]) == len(listed):
            return named
    if wanted.seen is not None and wanted.seen.dtype.kind == "U" and len(wanted.seen) > 1:
        labels = set(spelled(wanted.seen))
        if len(named := [key for key in numeric if folded(key) in labels]) == len(labels):
            return _with_unseen_classes(table, named, numeric)

    candidates = [key for key in numeric if not keys.is_bookkeeping(key)]
    for _, word in sorted(_FAMILIES, key=lambda own: not wanted.kind or own[0] != wanted.kind):
        # A family goes by its own names: `prob_train` and `prob_id` may well be classes.
        marked = list(family([key for key in numeric if keys.plain(key) != "votes"], word))
        alone = [key for key in candidates if re.fullmatch(word, keys.plain(key))]
        if len(marked) > 1 and not set(marked) <= set(alone):
            return marked
        if len(alone) > 1:
            raise InputError(f"{table}: the predictions could be any of {some(alone)}. {_CHOOSE}")
        single = [key for key in candidates if family([key], word) and keys.plain(key) != "votes"]
        if found := alone or (single if len(single) == 1 else []):
            others = [key for key in candidates if key not in found and _are_scores(table, key)]
            if alone and keys.plain(alone[0]) != "mean" and _are_scores(table, alone[0]):
                return alone
            if not others:
                return found
    return _unmarked(table, free, candidates, wanted)


def _are_scores(table: Table, key: str) -> bool:
    column = table.columns[key]
    return column.dtype.kind == "U" or not are_whole(column)


def _sum_to_one(table: Table, columns: Sequence[str]) -> bool:
    values = [table.columns[key] for key in columns]
    if len(values) < 2 or any(column.dtype.kind == "U" for column in values):
        return False
    return bool(probability_rows(np.column_stack([sample_rows(v) for v in values])).mean() >= 0.5)


def _with_unseen_classes(table: Table, named: list[str], numeric: Sequence[str]) -> list[str]:
    """Add the classes that no example has, which only a sum of 1 tells from other columns."""
    others = [k for k in numeric if k not in named and not keys.is_bookkeeping(k)]
    others = [key for key in others if _are_scores(table, key)]
    every = [key for key in numeric if key in named or key in others]
    for columns in every, named:
        if not others or _sum_to_one(table, columns):
            return columns
    raise InputError(
        f"{table}: no label is {some(others)}, so those columns may or may not be classes. List "
        "the classes with classes= (--classes)."
    )


def _unmarked(
    table: Table, free: Sequence[str], candidates: list[str], wanted: Wanted
) -> list[str]:
    """Choose among columns whose names say nothing."""
    scores = [key for key in candidates if _are_scores(table, key)]
    if scores:
        whole = [key for key in candidates if key not in scores]
        # A member that only says 0 or 1, or a class of probability 0, is written in integers.
        flags = [key for key in whole if np.isin(table.columns[key], (0, 1)).all()]
        if flags and _sum_to_one(table, scores + flags):
            return [key for key in candidates if key in scores + flags]
        return scores
    if wanted.seen is not None and wanted.seen.dtype.kind == "U":
        texts = [key for key in free if table.columns[key].dtype.kind == "U"]
        candidates = [k for k in texts if np.isin(table.columns[k], wanted.seen).mean() > 0.5]
    if not candidates:
        raise InputError(f"{table}: found no predictions among {some([*table], 20)}. {_CHOOSE}")
    return candidates


def _are_classes(
    table: Table, names: list[str], values: list[Array], kind: Kind | None, wanted: Wanted
) -> bool:
    if wanted.member_axis is not None:
        if wanted.member_axis not in (1, -1):
            raise InputError(
                f"{table}: the rows of a table are examples, so member_axis (--member-axis) can "
                "only be 1, for a column a member."
            )
        return False
    seen = wanted.seen
    if (kind and kind not in CLASS_SCORES) or (seen is not None and _is_regression(seen)):
        return False
    rows = np.column_stack([sample_rows(column) for column in values])
    if probability_rows(rows).mean() >= 0.5 or wanted.label_columns == len(names):
        return True
    if kind is None and are_whole(rows):
        return False
    if seen is None:
        return True
    in_unit = kind != "logits" and bool(((rows >= 0) & (rows <= 1)).all())
    named = set(spelled(seen)) <= set(spelled(class_values(names) or ()))
    if len(seen) <= 2 and in_unit and not (named and len(names) == 2):
        return False
    if len(seen) > len(names) and not kind:
        return False  # regression on whole numbers, which kind= must then confirm
    if len(seen) > 2 or (named and len(names) == 2) or wanted.classes.size == len(names):
        return True
    raise InputError(
        f"{table}: each of the columns {some(names)} may be a class or a member. If they are "
        f"members, pass member_axis=1 (--member-axis 1); if classes, classes={len(names)} "
        f"(--classes {len(names)})."
    )


def _is_regression(seen: Array) -> bool:
    return seen.dtype.kind == "f" and not are_whole(seen)


def _binary_classes(name: str, values: Array, kind: Kind | None, wanted: Wanted) -> Any:
    """A single column ``prob_spam`` says which of two classes is the positive one."""
    seen = wanted.seen
    if seen is None or len(seen) != 2 or kind not in (*CLASS_SCORES, None) or are_whole(values):
        return None
    labels, own = spelled(seen), spelled(class_values([name]) or [name])[0]
    if own not in labels or wanted.classes.values:
        return None
    return list(seen.tolist())[:: 1 if own == labels[1] else -1]
