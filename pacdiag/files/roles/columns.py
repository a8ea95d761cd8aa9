"""Which columns of a table are the labels, and which the predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array, Kind
from pacdiag._words import some
from pacdiag.files.formats import cells, usual_names
from pacdiag.files.formats.tables import Table, folded
from pacdiag.predictions.labels import Classes
from pacdiag.predictions.values import are_whole, mostly_probabilities, sample_rows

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
_LABEL_WORDS = r"labels?|targets?|true|truth|actual"
SCALE_WORDS = r"scales?|stddev|stds?|sd|sigma"
#: What `pred_label`, `pred_std` and their like hold: no member of the family `pred_`.
_BESIDE = ("votes", *usual_names.SCALES, "var", "variance", "lower", "upper")
_POLES = {"no": 0, "neg": 0, "negative": 0, "yes": 1, "pos": 1, "positive": 1}
CHOOSE_LABELS = "Choose the labels with labels_key= (--labels-key)."
_CHOOSE = "Choose the columns with key= (--key), once for each or as a pattern such as 'prob_*'."


@dataclass(frozen=True)
class Wanted:
    """What is known before the predictions are read. ``seen`` are the distinct labels.

    ``ignored`` marks the rows that will be left out.
    """

    keys: Sequence[str]
    kind: Kind | None
    classes: Classes
    member_axis: int | None
    seen: Array | None
    n_label_columns: int
    ignored: Array | None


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


def submitted(table: Table) -> str | None:
    """Return the column of a submission, ``id,target``, which names predictions as the labels."""
    rest = [
        key for key in table.unused() if not (usual_names.is_id(key) or usual_names.is_index(key))
    ]
    usual = (*usual_names.LABELS, "x")  # as R calls any lone vector
    return rest[0] if len(rest) == 1 and usual_names.plain(rest[0]) in usual else None


def polarity(name: object) -> int | None:
    """Return the label that a class such as ``yes`` or ``negative`` has among 0 and 1."""
    return _POLES.get(folded(name))


def label_columns(table: Table, labels_keys: Sequence[str], only_labels: bool) -> dict[str, str]:
    """Return the column of the labels, or those of one-hot or multi-label rows, with names.

    ``only_labels`` says that the table holds no predictions.
    """
    free = table.unused()
    if labels_keys:
        if not only_labels and not any(map(table.matching, labels_keys)):
            return {}
        found = table.require(labels_keys)
    else:
        found = [key for key in free if usual_names.plain(key) in usual_names.LABELS]
        if not found and {"obs", "pred"} <= set(free):  # as R's caret names them
            found = ["obs"]
        if "false" in map(folded, free):  # then "True" is a class
            found = [key for key in found if folded(key) != "true"]
        # Kaggle marks each row as public or private, and R calls a lone vector `x`.
        rest = [
            key for key in free if not usual_names.is_bookkeeping(key) and folded(key) != "usage"
        ]
        rest = rest or [key for key in free if key == "x"]
        marked = family([key for key in free if usual_names.plain(key) != "votes"], _LABEL_WORDS)
        if len(found) > 1:
            raise InputError(f"{table}: the labels could be any of {some(found)}. {CHOOSE_LABELS}")
        if len(marked) > 1 and set(found) <= set(marked):  # `true_train` may be of a class
            are_flags = all(_are_flags(table, key) for key in marked)
            found = list(marked) if are_flags or not found else found
        if not found and only_labels:
            flags = [key for key in rest if _are_flags(table, key)]
            found = flags if len(flags) > 1 else rest
            if len(found) != 1 and len(flags) < 2:
                raise InputError(
                    f"{table}: which of {some([*table], 20)} is the label? {CHOOSE_LABELS}"
                )
    return _names(found, [_LABEL_WORDS, "y"])


def _names(columns: Sequence[str], words: Sequence[str]) -> dict[str, str]:
    """Strip the word that all the columns share, if there is one."""
    families = (family(columns, word) for word in words)
    return next((own for own in families if len(own) == len(columns)), {k: k for k in columns})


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


def column_order(own: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Return where each wanted class is among a file's own, if they are the same classes."""
    for have, want in (own, wanted), (spelled(own), spelled(wanted)):  # "a" and "A" may be two
        places = {name: j for j, name in enumerate(have)}
        if len(own) == len(wanted) == len(places) and set(want) == set(places):
            return [places[name] for name in want]
    return None


def kind_of(columns: Sequence[str]) -> Kind | None:
    if len(columns) == 1 and (kind := usual_names.kind_of(columns[0])):
        return kind
    marked = (kind for kind, word in _FAMILIES if len(family(columns, word)) == len(columns))
    return next(marked, None)


def prediction_columns(table: Table, wanted: Wanted) -> dict[str, str]:
    """Return the columns of the predictions, with the class or member that each names."""
    free = table.unused()
    chosen = table.require(wanted.keys) if wanted.keys else _choose(table, free, wanted)
    are_text = wanted.seen is not None and wanted.seen.dtype.kind == "U"
    if are_text and set(spelled(wanted.seen)) <= set(spelled(chosen)):  # such as Class_1
        return {key: key for key in chosen}
    return _names(chosen, [word for _, word in _FAMILIES])


def _choose(table: Table, free: Sequence[str], wanted: Wanted) -> list[str]:
    if only := submitted(table):
        return [only]
    numeric = [key for key in free if table.holds_numbers(key)]
    if wanted.classes.values and isinstance(wanted.classes.values[0], str):
        listed = set(spelled(wanted.classes.values))
        named = [key for key in numeric if folded(key) in listed]
        if set(map(folded, named)) == listed:
            return named
    if wanted.seen is not None and wanted.seen.dtype.kind in "Ub" and len(wanted.seen) > 1:
        labels = set(map(folded, wanted.seen.tolist()))
        named = [key for key in numeric if folded(key) in labels]
        if set(map(folded, named)) == labels:
            return _with_unseen_classes(table, named, numeric)

    candidates = [key for key in numeric if not usual_names.is_bookkeeping(key)]
    # A family goes by its own names: `prob_train` and `prob_id` may well be classes.
    markable = [key for key in numeric if usual_names.plain(key) not in _BESIDE]
    usual: list[str] = []
    for _, word in sorted(_FAMILIES, key=lambda own: not wanted.kind or own[0] != wanted.kind):
        alone = [key for key in candidates if re.fullmatch(word, usual_names.plain(key))]
        marked = list(family(markable, word))
        if len(marked) > 1 and not set(marked) <= set(alone):
            if not (rivals := [k for k in alone if k not in marked and _are_scores(table, k)]):
                return marked
            alone = rivals + marked
        if len(alone) > 1:
            raise InputError(f"{table}: the predictions could be any of {some(alone)}. {_CHOOSE}")
        if alone and usual_names.plain(alone[0]) != "mean" and _are_scores(table, alone[0]):
            return alone
        single = [key for key in candidates if key in markable and family([key], word)]
        if found := alone or single:
            if not any(key not in found and _are_scores(table, key) for key in candidates):
                return found
            usual += alone
    found = _unmarked(table, free, candidates, wanted)
    if usual and not _sum_to_one(table, found):
        every = list(dict.fromkeys(usual + found))
        raise InputError(f"{table}: the predictions could be any of {some(every)}. {_CHOOSE}")
    return found


def _are_scores(table: Table, key: str) -> bool:
    column = table.columns[key]
    return column.dtype.kind == "U" or not are_whole(column)


def _are_flags(table: Table, key: str) -> bool:
    column = table.columns[key]
    return column.dtype.kind != "U" and bool(np.isin(column, (0, 1)).all())


def _sum_to_one(table: Table, columns: Sequence[str]) -> bool:
    values = [table.columns[key] for key in columns]
    if len(values) < 2 or any(column.dtype.kind == "U" for column in values):
        return False
    return mostly_probabilities(np.column_stack([sample_rows(column) for column in values]))


def _with_unseen_classes(table: Table, named: list[str], numeric: Sequence[str]) -> list[str]:
    """Add the classes that no example has, which only a sum of 1 tells from other columns."""
    others = [k for k in numeric if k not in named and not usual_names.is_bookkeeping(k)]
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
        flags = [key for key in whole if _are_flags(table, key)]
        if flags and _sum_to_one(table, scores + flags):
            return [key for key in candidates if key in scores + flags]
        return scores
    if wanted.seen is not None and wanted.seen.dtype.kind == "U":
        texts = [key for key in free if table.columns[key].dtype.kind == "U"]
        candidates = [k for k in texts if np.isin(table.columns[k], wanted.seen).mean() > 0.5]
    if not candidates:
        raise InputError(f"{table}: found no predictions among {some([*table], 20)}. {_CHOOSE}")
    return candidates
