"""Whether each column of predictions is a class or a member."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.cells import folded
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.given import KnownLabels, Options
from pacdiag.files.roles.prediction_columns import kind_of, prediction_columns
from pacdiag.files.roles.spelling import are_among, class_values, family, polarity, spelled
from pacdiag.predictions.values import are_whole, mostly_probabilities, sample_rows

_SCALE_WORDS = r"scales?|stddev|stds?|sd|sigma"


@dataclass(frozen=True)
class ColumnLayout:
    """How a table's columns make members.

    Attributes
    ----------
    members : tuple of tuples of str
        For each member, its one column, or its columns in the order of ``classes``.
    kind : str or None
        What the numbers are, if the user or the names say so.
    member_names : tuple of str
        Empty if the table is one member, which is named after the file.
    scales : tuple of str
        The columns of standard deviations. They count if every member has one.
    """

    members: tuple[tuple[str, ...], ...]
    kind: Kind | None
    note: Note
    member_names: tuple[str, ...] = ()
    classes: Sequence[Any] | None = None
    scales: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Predictions:
    """The columns of predictions, with the class or member that each names, and their setting."""

    table: Table
    names_by_key: Mapping[str, str]
    other_keys: Sequence[str]
    options: Options
    labels: KnownLabels

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.names_by_key)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.names_by_key.values())

    @cached_property
    def kind(self) -> Kind | None:
        return self.options.kind or kind_of(self.keys)

    @cached_property
    def are_list_entries(self) -> bool:
        return all(self.table.columns[key].is_list_entry for key in self.keys)

    def values(self, key: str) -> Array:
        return self.table.columns[key].values

    def sample(self, keys: Sequence[str]) -> Array:
        return np.column_stack([sample_rows(self.values(key)) for key in keys])

    def classes_named(self, names: Sequence[str]) -> list[Any] | None:
        listed = self.options.classes.values
        are_positions = self.are_list_entries and all(map(str.isdecimal, names))
        if are_positions and listed and len(listed) == len(names):
            return list(listed)  # a list follows classes=, as an array does
        return class_values(names, self.labels.numerals)


def column_layout(
    table: Table, free: Sequence[str], options: Options, labels: KnownLabels
) -> ColumnLayout:
    """Return how the ``free`` columns make members, or refuse if two readings fit."""
    names_by_key = prediction_columns(table, free, options, labels)
    other_keys = [key for key in free if key not in names_by_key]
    predictions = _Predictions(table, names_by_key, other_keys, options, labels)
    keys, names, kind = predictions.keys, predictions.names, predictions.kind
    are_numbers = any(table.columns[key].holds_numbers for key in keys)
    if are_numbers:
        for key in keys:
            table.numbers(key)  # a faulty cell is refused before it can mislead what follows

    if len(keys) == 1:
        return _one_column(predictions)
    if are_numbers:
        _check_not_ranked(predictions)
        if layout := _members_by_classes(predictions):
            return layout
        if _are_classes(predictions):
            note = Note("class_columns", f"Took the columns {some(keys)} as classes.", columns=keys)
            return ColumnLayout((keys,), kind, note, classes=predictions.classes_named(names))

    scale_keys = {folded(name): key for key, name in family(other_keys, _SCALE_WORDS).items()}
    scales = tuple(scale_keys[name] for name in map(folded, names) if name in scale_keys)
    note = Note("member_columns", f"Took the columns {some(keys)} as members.", columns=keys)
    return ColumnLayout(tuple((key,) for key in keys), kind, note, names, scales=scales)


def _one_column(predictions: _Predictions) -> ColumnLayout:
    (key,) = predictions.keys
    _check_not_confidence(predictions, key)
    scales = [k for k in predictions.other_keys if usual_names.plain(k) in usual_names.SCALES]
    return ColumnLayout(
        ((key,),),
        predictions.kind,
        Note("prediction_column", f"Took the predictions from the column {key!r}.", column=key),
        classes=_binary_classes(predictions, key),
        scales=tuple(scales),
    )


def _binary_classes(predictions: _Predictions, key: str) -> list[Any] | None:
    """A single column ``prob_spam`` says which of two classes is the positive one."""
    name, labels = predictions.names_by_key[key], predictions.labels
    if labels.seen is None or len(labels.seen) != 2 or predictions.options.classes.values:
        return None
    if predictions.kind not in (*CLASS_SCORES, None) or are_whole(predictions.values(key)):
        return None
    if predictions.are_list_entries or (name == key and not labels.are_text):
        return None
    spellings = spelled(labels.seen)
    named = spelled(class_values([name], labels.numerals) or [name])[0]
    if (pole := polarity(name)) is not None and not labels.are_text and labels.seen[1] == 1:
        named = spellings[pole]
    if named not in spellings:
        return None
    return list((labels.seen if named == spellings[1] else labels.seen[::-1]).tolist())


def _check_not_confidence(predictions: _Predictions, key: str) -> None:
    """Refuse the probability of the predicted class, which looks like that of class 1."""
    table, values, seen = predictions.table, predictions.values(key), predictions.labels.seen
    if seen is None or values.dtype.kind != "f":
        return
    if predictions.options.kind or predictions.kind not in ("probs", None):
        return
    least_confidence = 0.5 if len(seen) <= 2 else 0
    if not least_confidence <= values.min() <= values.max() <= 1:
        return
    for other in predictions.other_keys:
        name = re.sub(r"^prediction(_label|_class)?$", "votes", usual_names.plain(other))
        is_vote = name in ("votes", "predicted", *usual_names.PREDICTIONS[None])
        column = table.columns[other]
        if is_vote and column.n_distinct > 1 and not column.has_fractions:
            raise InputError(
                f"{table.place(key)}: this looks like the confidence in {other!r}. Save every "
                f"class's probability, or take the votes with key= (--key {other}). If it is the "
                "probability of class 1, pass kind= (--kind probs).",
                code="confidence_column",
                file=str(table.path),
                column=key,
                votes=other,
            )


def _check_not_ranked(predictions: _Predictions) -> None:
    """Refuse scores that each row lists from the highest down, with their classes beside them."""
    table, keys = predictions.table, predictions.keys
    beside = [key for key in predictions.other_keys if re.search(r"(?i)label|class", key)]
    if len(beside) < len(keys):
        return
    if all((left >= right).all() for left, right in pairwise(map(predictions.values, keys))):
        raise InputError(
            f"{table}: each row lists {some(keys)} from the highest down, for the classes in "
            f"{some(beside)}. Save a column for each class instead.",
            code="ranked_scores",
            file=str(table.path),
        )


def _members_by_classes(predictions: _Predictions) -> ColumnLayout | None:
    """Read one column per member and class: ``rf_cat, rf_dog, knn_cat, knn_dog``."""
    seen, kind = predictions.labels.seen, predictions.kind
    if seen is None or predictions.options.member_axis or kind not in (*CLASS_SCORES, None):
        return None
    halves = {}
    for key, name in predictions.names_by_key.items():
        if not (match := re.fullmatch(r"(.+)[ _.]([^ _.]+)", name)):
            return None
        halves[key] = match.groups()

    for member_side, class_side in (0, 1), (1, 0):
        grid = {(pair[member_side], pair[class_side]): key for key, pair in halves.items()}
        members = tuple(dict.fromkeys(member for member, _ in grid))
        class_names = list(dict.fromkeys(name for _, name in grid))
        if not len(members) * len(class_names) == len(grid) == len(halves):
            return None
        classes = predictions.classes_named(class_names) or []
        if min(len(members), len(class_names)) < 2 or not are_among(seen, classes):
            continue
        keys = tuple(tuple(grid[member, name] for name in class_names) for member in members)
        may_be_seeds = len(seen) <= 2 and not isinstance(classes[0], str)  # rf_0, rf_1, ...
        if not may_be_seeds or mostly_probabilities(predictions.sample(keys[0])):
            note = Note(
                "member_and_class_columns",
                f"Took the columns as the members {some(members)} by the classes {some(classes)}.",
                members=members,
                classes=tuple(map(str, classes)),
            )
            return ColumnLayout(keys, kind, note, members, classes)
    return None


def _are_classes(predictions: _Predictions) -> bool:
    """Say whether the columns are one member's classes, or else each a member."""
    table, names, kind = predictions.table, predictions.names, predictions.kind
    options, labels, seen = predictions.options, predictions.labels, predictions.labels.seen
    if options.member_axis is not None:
        if options.member_axis not in (1, -1):
            raise InputError(
                f"{table}: the rows of a table are examples, so member_axis (--member-axis) can "
                "only be 1, for a column a member.",
                code="bad_option",
                option="member_axis",
                file=str(table.path),
            )
        return False
    if (kind and kind not in CLASS_SCORES) or (seen is not None and not are_whole(seen)):
        return False
    rows = predictions.sample(predictions.keys)
    if mostly_probabilities(rows) or labels.n_columns == len(names):
        return True
    if kind is None and are_whole(rows):
        return False
    if seen is None:
        return True

    classes = predictions.classes_named(names)
    name_the_labels = are_among(seen, classes or ())
    name_both_labels = name_the_labels and len(names) == 2
    may_be_probs = kind != "logits" and bool(((rows >= 0) & (rows <= 1)).all())
    if len(seen) <= 2 and may_be_probs and not name_both_labels:
        return False
    if len(seen) > len(names) and not kind:
        return False  # regression on whole numbers, which kind= must then confirm
    # Scores that no name explains may as well be regression members, on whole-numbered targets.
    if len(seen) > 2:
        are_explained = bool(kind) or name_the_labels or labels.are_text or classes is None
    else:
        are_explained = name_both_labels
    if are_explained or options.classes.size == len(names):
        return True
    raise InputError(
        f"{table}: each of the columns {some(names)} may be a class or a member. If they are "
        f"members, pass member_axis=1 (--member-axis 1); if classes, classes={len(names)} "
        f"(--classes {len(names)}).",
        code="classes_or_members",
        file=str(table.path),
    )
