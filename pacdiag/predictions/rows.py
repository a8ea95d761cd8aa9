"""Which rows count and which belong together: tokens, an ignored label, and groups."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError, at_row
from pacdiag._notes import Fact, Note
from pacdiag._types import CLASS_SCORES, Array, Kind, read_only
from pacdiag._words import count
from pacdiag.predictions.arrays import as_array
from pacdiag.predictions.lazy import take_rows


@dataclass(frozen=True)
class Rows:
    """The examples' axes as given, [examples] or [batch, time], and the flat positions kept."""

    shape: tuple[int, ...]
    kept: Array | None = None

    @property
    def size(self) -> int:
        """The number of rows as given."""
        return math.prod(self.shape)

    def of(self, array: Array) -> Array:
        """Return the kept rows. An array of another shape is left for the caller to refuse."""
        whole = self.kept is None and len(self.shape) == 1
        if whole or array.shape[: len(self.shape)] != self.shape:
            return array
        return take_rows(array, self.shape, self.kept)


class RowIds(NamedTuple):
    """The name of a file's id column, and its values: numbers, or strings as they were spelled."""

    name: str
    values: Array

    def kept(self, rows: Rows) -> "RowIds | None":
        """Return the ids of the kept rows, or None if these are not one per row."""
        if self.values.shape != rows.shape:
            return None
        return RowIds(self.name, read_only(rows.of(self.values)))


def token_shape(member: Array, kind: Kind, labels: Array | None) -> tuple[int, ...] | None:
    """Return [batch, time] if the member and the labels both have those axes."""
    if labels is None or labels.ndim != 2 or kind == "means":
        return None
    shape = member.shape[:-1] if kind in CLASS_SCORES else member.shape
    return shape if shape == labels.shape else None


def is_ignored(labels: Array, ignore_label: Any) -> Array:
    """Return a mask of the labels that equal ``ignore_label``, which may be NaN."""
    if ignore_label is None:
        return np.zeros(labels.shape, dtype=bool)
    value = as_array(ignore_label, "ignore_label")
    if value.ndim:
        raise InputError(
            f"ignore_label must be one label, such as -100; got {ignore_label!r:.60}.",
            code="bad_option",
            option="ignore_label",
        )
    if labels.dtype.kind == "U":
        return np.asarray(labels == str(value))
    if value.dtype.kind == "U":
        raise InputError(
            f"ignore_label is the text {ignore_label!r}, but the labels are numbers. Give "
            "ignore_label= (--ignore-label) one of those, or NaN.",
            code="bad_option",
            option="ignore_label",
        )
    return np.asarray(np.isnan(labels) if np.isnan(value) else labels == value)


def kept_rows(labels: Array | None, ignore_label: Any) -> Array | None:
    """Return the flat positions of the labels that count; None if all do."""
    if ignore_label is None:
        return None
    if labels is None:
        raise InputError(
            "ignore_label (--ignore-label) needs labels, and there are none.",
            code="needs_labels",
            option="ignore_label",
        )
    kept = np.flatnonzero(~is_ignored(labels, ignore_label))
    if not kept.size:
        raise InputError(
            f"Every label is {ignore_label!r}, the ignore_label: nothing is left. Leave out "
            "ignore_label= (--ignore-label).",
            code="all_ignored",
        )
    return None if kept.size == labels.size else kept


def ignored_note(ignored: int, total: int, label: str) -> Note:
    sentence = f"Left out {ignored:,} of {count(total, 'row')}, whose label is {label}."
    return Note("ignored_rows", sentence, ignored=ignored, label=label)


def tokens_note(n_sequences: int | None) -> Note:
    """Joined tables give None, since they may have left out sequences that were all padding."""
    sequences = "the sequences" if n_sequences is None else count(n_sequences, "sequence")
    return Note("tokens_as_examples", f"Took each token of {sequences} as an example.")


def dependent_rows_warning(evidence: str, **facts: Fact) -> Note:
    """Return a warning that ``groups=`` answers."""
    sentence = (
        f"{evidence} Rows that depend on each other make p-values, intervals and guarantees too "
        "confident. Say which belong together with groups= (--groups)."
    )
    return Note("dependent_rows", sentence, **facts)


def row_number_warnings(numbers: Array, labels: Array | None, place: str) -> list[Note]:
    """Return a warning if an index lists the same examples again.

    An index also repeats where it starts afresh in each batch or fold, but the labels then differ.
    """
    if numbers.dtype.kind not in "iu" or (numbers[1:] > numbers[:-1]).all():
        return []
    if labels is not None and labels.shape[:1] != numbers.shape:  # refused later
        return []
    _, first, codes = np.unique(numbers, return_index=True, return_inverse=True)
    if not 1 < len(first) < len(numbers):
        return []
    if labels is not None and not np.array_equal(labels, labels[first[codes]]):
        return []
    evidence = (
        f"The row numbers in {place} repeat: {count(len(numbers), 'row')} have "
        f"{len(first):,} different ones."
    )
    return [dependent_rows_warning(evidence, column=place, rows=len(numbers), distinct=len(first))]


def read_groups(groups: Any, rows: Rows) -> Array:
    """Return one id per kept row, from one per row or, for tokens, one per sequence."""
    if isinstance(groups, str):
        raise InputError(
            f"groups must hold an id for each example; got {groups!r}. The name of a column or "
            "file goes to pacdiag.load.",
            code="bad_option",
            option="groups",
        )
    ids, shape = as_array(groups, "groups"), rows.shape
    if len(shape) == 2 and ids.shape in (shape[:1], (shape[0], 1)):
        ids = np.broadcast_to(ids.reshape(-1, 1), shape)
    if ids.shape not in (shape, (*shape, 1), (rows.size,)):
        sequences = f", or for each of {count(shape[0], 'sequence')}" if len(shape) == 2 else ""
        raise InputError(
            f"groups has shape {ids.shape}. It needs an id for each of "
            f"{count(rows.size, 'example')}{sequences}.",
            code="bad_shape",
            option="groups",
        )
    ids = rows.of(ids.reshape(shape))
    bad = ids == "" if ids.dtype.kind == "U" else ~np.isfinite(ids) | (ids != np.floor(ids))
    if bad.any():
        row = int(bad.argmax())
        problem = f"{ids[row].item()!r} is not an id. Give every example a whole number or a name."
        raise at_row("groups", row, problem, code="bad_group_id")
    return read_only(ids.astype(np.int64 if ids.dtype.kind in "bf" else ids.dtype))
