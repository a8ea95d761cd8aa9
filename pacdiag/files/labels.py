"""The labels and groups in the files. All their copies must agree."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.align import MISALIGNED
from pacdiag.files.find import Opened, is_file
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.tables import Table
from pacdiag.files.roles.columns import (
    CHOOSE_LABELS,
    class_values,
    column_order,
    label_columns,
    submitted,
)
from pacdiag.files.roles.sources import Source
from pacdiag.predictions.arrays import as_array
from pacdiag.predictions.labels import simplest_labels


class Labels(NamedTuple):
    """One copy of the labels. Those in several columns of a table have the columns' names."""

    place: str
    values: Array
    names: list[Any] | None = None

    def in_order(self, classes: Sequence[Any] | None, notes: list[str]) -> Array:
        """Return the labels, with their columns in the order of the classes if those have names."""
        if not (self.names and classes):
            return simplest_labels(self.values)
        if order := column_order(self.names, classes):
            return simplest_labels(self.values[:, order])
        notes.append(
            f"Matched the label columns {some(self.names)} with {some(classes)} by position."
        )
        return simplest_labels(self.values)


def find_labels(
    sources: Sequence[Source],
    opened: Opened,
    labels: Any,
    labels_keys: Sequence[str],
    may_lack: bool,
    notes: list[str],
) -> Labels | None:
    """Return the first copy of the labels. ``may_lack`` allows empty cells."""
    copies = []
    if labels is not None and not is_file(labels):
        copies.append(Labels("labels=", as_array(labels, "labels")))
    places: dict[str, tuple[ArrayFile, str]] = {}  # the sources of one file may share their labels
    for source in [*sources, *(Source(file, "", "") for file in opened.labels)]:
        file, only_labels = source.file, not source.name
        if not isinstance(file, Table):
            if (key := _labels_key(source, labels_keys, only_labels)) is not None:
                places[file.place(key)] = file, key
        elif only_labels or not (column := submitted(file)):
            copies += _in_table(file, labels_keys, only_labels, may_lack, notes)
        elif labels is None and not opened.labels:
            raise InputError(
                f"{file.place(column)}: no column is left for the predictions. If this one "
                "holds them, give the labels with labels= (--labels)."
            )
    for place, (file, key) in places.items():
        copies.append(Labels(place, as_array(file[key], f"{place} (the labels)")))
    if not copies:
        sources[0].file.require(labels_keys)
        return None
    _check_agree([(copy.place, copy.in_order(copies[0].names, [])) for copy in copies], "labels")
    if len(copies) > 1:
        notes.append(f"The {len(copies)} copies of the labels agree.")
    return copies[0]


def _labels_key(source: Source, labels_keys: Sequence[str], only_labels: bool) -> str | None:
    file = source.file
    if only_labels and len(file) == 1:
        return next(iter(file))
    key = labels_keys[0] if labels_keys else source.beside(usual_names.LABELS, CHOOSE_LABELS)
    if only_labels:
        file.require([key or "labels"])
    return key if key in file else None


def _in_table(
    table: Table, labels_keys: Sequence[str], only_labels: bool, may_lack: bool, notes: list[str]
) -> Iterator[Labels]:
    if not (columns := label_columns(table, labels_keys, only_labels)):
        return
    noun = "column" if len(columns) == 1 else "columns"
    notes.append(f"Took the labels from the {noun} {some([*columns], 10)}.")
    values = [table.labels(key, may_lack) for key in columns]
    if len(values) == 1:
        yield Labels(table.place(*columns), values[0])
    else:
        names = class_values([*columns.values()]) or list(range(len(values)))
        yield Labels(str(table), np.column_stack(values), names)


def find_groups(opened: Opened, groups: Any, notes: list[str]) -> Any:
    """Return the ids that ``groups`` holds or names."""
    if opened.groups:
        found = [(file, _groups_key(file)) for file in opened.groups]
    elif isinstance(groups, str):
        found = [(file, key) for file in opened for key in file.matching(groups)]
    else:
        return groups
    if not found:
        file = opened.members[0][1]
        raise InputError(
            f"groups= (--groups) names {groups!r}, which is no file, and no column or array "
            f"of {file}; that has {some([*file], 20)}."
        )
    copies = [(file.place(key), as_array(file[key], file.place(key))) for file, key in found]
    _check_agree(copies, "groups")
    place, ids = copies[0]
    notes.append(f"Took the groups from {place}.")
    return ids


def _groups_key(file: ArrayFile) -> str:
    named = [key for key in file if usual_names.plain(key) in usual_names.GROUPS]
    found = named or [key for key in file.unused() if not usual_names.is_index(key)] or list(file)
    if len(found) != 1:
        raise InputError(f"{file}: which of {some([*file], 20)} holds the groups? Name it 'group'.")
    return found[0]


def _check_agree(copies: Sequence[tuple[str, Array]], what: str) -> None:
    first_place, first = copies[0]
    for place, copy in copies[1:]:
        start = f"The {what} in {place} differ from those in {first_place}"
        if copy.shape != first.shape:
            raise InputError(f"{start}: there are {copy.size:,} against {first.size:,}.")
        a, b = copy.ravel(), first.ravel()
        if "U" in (a.dtype.kind, b.dtype.kind):
            a, b = a.astype(str), b.astype(str)
        differ = a != b
        if a.dtype.kind == b.dtype.kind == "f":  # one may have passed through float32, or text
            precision = max(1e-6, *(float(np.finfo(own.dtype).eps) for own in (a, b)))
            differ = ~np.isclose(a, b, rtol=precision, atol=0, equal_nan=True)
        if differ.any():
            row = int(differ.argmax())
            raise InputError(
                f"{start} in {differ.sum():,} of {count(len(a), 'row')}, first in row {row} "
                f"({a[row].item()!r} against {b[row].item()!r}). {MISALIGNED}"
            )
