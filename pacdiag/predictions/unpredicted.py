"""Rows that hold one constant in every member, because no member predicted them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real

import numpy as np

from pacdiag._errors import InputError, at_row
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count
from pacdiag.predictions.rows import Rows

_BLOCK_VALUES = 2**20
#: The refusals that a placeholder meets. Probabilities of 0 do not sum to 1, and -1 is no vote.
_FAULTS = ("bad_value", "bad_probability_sum", "bad_label", "no_possible_class")


def read_placeholder(value: object) -> float | None:
    """Validate ``ignore_prediction=``."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(
            f"ignore_prediction must be one number, such as 0 or NaN; got {value!r:.60}.",
            code="bad_option",
            option="ignore_prediction",
        )
    return float(value)


def rows_filled_with(value: float, members: Sequence[Array], n_axes: int = 1) -> Array:
    """Mark the examples at which every number of every member is ``value``.

    The first ``n_axes`` axes count the examples. Members are read a block at a time, and only
    while a row of the block is still in question.
    """
    filled = np.ones(members[0].shape[:n_axes], bool)
    step = max(1, _BLOCK_VALUES * len(filled) // members[0].size)
    for start in range(0, len(filled), step):
        block = filled[start : start + step]
        for member in members:
            are_equal = _equal(np.asarray(member[start : start + step]), value)
            block &= are_equal.reshape(*block.shape, -1).all(axis=-1)
            if not block.any():
                break
    return filled


def _equal(values: Array, value: float) -> Array:
    if values.dtype.kind == "U":  # among votes that are names, an empty one is missing
        return np.asarray(values == ("" if math.isnan(value) else f"{value:g}"))
    return np.asarray(np.isnan(values) if math.isnan(value) else values == value)


def without_unpredicted(
    rows: Rows, members: Sequence[Array], value: float | None, notes: list[Note]
) -> Rows:
    """Return the rows less those for which every member predicts ``value``, and note how many."""
    if value is None:
        return rows
    kept = np.arange(rows.size) if rows.kept is None else rows.kept
    filled = rows_filled_with(value, members, len(rows.shape)).ravel()[kept]
    if filled.all():
        raise InputError(
            f"Every prediction is {spelled(value)}, the ignore_prediction: nothing is left. Leave "
            "out this input, or that option.",
            code="all_unpredicted",
            rows=len(kept),
        )
    notes.append(unpredicted_note(int(filled.sum()), spelled(value)))
    return Rows(rows.shape, kept[~filled]) if filled.any() else rows


def unpredicted_cells(members: Sequence[Array], value: float, notes: list[Note]) -> Array:
    """Mark what multi-label members did not predict: whole rows, or single labels if NaN."""
    filled = rows_filled_with(value, members, 2)
    if not math.isnan(value):  # a probability of 0 for one label is a prediction
        filled &= filled.all(axis=1, keepdims=True)
    notes.append(unpredicted_note(int(filled.any(axis=1).sum()), spelled(value)))
    return filled


def unpredicted_note(n_rows: int, value: str) -> Note:
    sentence = f"Left out {count(n_rows, 'row')} for which every member predicts {value}."
    return Note("unpredicted_rows", sentence, rows=n_rows, value=value)


def spelled(value: object) -> str:
    """Return a number as it would be typed."""
    return str(value).removesuffix(".0")


def leaving_out(value: str) -> str:
    """Return the option that leaves out the rows of this value, in both its spellings."""
    in_python = value if math.isfinite(float(value)) else f"float({value!r})"
    return f"ignore_prediction={in_python} (--ignore-prediction={value})"


@contextmanager
def counting_unpredicted(members: Sequence[Array]) -> Iterator[None]:
    """Where a refused row holds one constant in every member, add their count and the way out."""
    try:
        yield
    except InputError as error:
        if error.code not in _FAULTS or error.member is None or error.row is None:
            raise
        cells = [member[error.row : error.row + 1] for member in members]
        first = np.ravel(cells[0])[0]
        # A vote for a class that is not listed may well be a real one.
        if first.dtype.kind == "U" or (error.code == "bad_label" and first >= 0):
            raise
        if not rows_filled_with(float(first), cells).all():
            raise
        n_rows, value = int(rows_filled_with(float(first), members).sum()), spelled(first)
        if n_rows == len(members[0]):  # nothing would be left
            raise
        raise at_row(
            f"Member {error.member!r}",
            error.row,
            f"found {value.replace('nan', 'NaN')}, which is all that any member has in {n_rows:,} "
            f"of {count(len(members[0]), 'row')}. If no fold predicted those, leave them out "
            f"with {leaving_out(value)}.",
            code=error.code,
            member=error.member,
            **{**error.facts, "class_index": None, "unpredicted": n_rows},
        ) from None
