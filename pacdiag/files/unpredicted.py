"""Reading the members of tables in which some rows were never predicted.

Such rows are empty or hold a constant, so they would be refused, or mislead the choice of layout.
They are therefore hidden while the columns get their roles, as rows with an ignored label are.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import count
from pacdiag.files.formats.column import Column
from pacdiag.files.formats.table import Table
from pacdiag.files.members import Member, read_members
from pacdiag.files.roles.assign import Roles, assign_roles
from pacdiag.files.roles.given import Input, KnownLabels, Options
from pacdiag.predictions.unpredicted import leaving_out, rows_filled_with

_Assigned = list[tuple[Input, Roles]]


def assign_and_read(
    inputs: Sequence[Input], options: Options, labels: KnownLabels, placeholder: float | None
) -> tuple[_Assigned, list[Member]]:
    """Return the roles in each file, and the members. Rows of the placeholder still hold it."""
    try:
        assigned = _assign(inputs, options, labels)
    except InputError as error:
        if error.code != "empty_cell":
            raise
        assigned = _assign_around_gaps(inputs, options, labels, error)
        if placeholder is None or not math.isnan(placeholder):
            raise _all_empty(error, _filled_rows(assigned, math.nan)) from None
    if placeholder is None or not (hidden := _filled_rows(assigned, placeholder)).any():
        return assigned, read_members(assigned, options, labels)

    labels = _hiding(hidden, labels)
    assigned = _assign(inputs, options, labels)
    members = read_members(assigned, options, labels)
    tables = {str(source.file.path) for source in inputs if isinstance(source.file, Table)}
    return assigned, [
        _restored(member, hidden, placeholder) if member.where.file in tables else member
        for member in members
    ]


def _assign(inputs: Sequence[Input], options: Options, labels: KnownLabels) -> _Assigned:
    is_only_file = sum(source.holds_predictions for source in inputs) == 1
    return [(source, assign_roles(source, options, labels, is_only_file)) for source in inputs]


def _assign_around_gaps(
    inputs: Sequence[Input], options: Options, labels: KnownLabels, error: InputError
) -> _Assigned:
    """Assign without the rows that are empty in the refused column, if every member lacks them."""
    key = error.facts["column"]
    table = next(
        source.file
        for source in inputs
        if str(source.file.path) == error.facts["file"] and key in source.file
    )
    hiding_gaps = _hiding(_holds(table.column(key), math.nan), labels)
    try:
        assigned = _assign(inputs, options, hiding_gaps)
    except InputError as further:
        raise (error if further.code == error.code else further) from None
    in_every_member = _hiding(_filled_rows(assigned, math.nan), labels)
    if not np.array_equal(np.asarray(in_every_member.ignored), np.asarray(hiding_gaps.ignored)):
        raise error
    return assigned


def _all_empty(error: InputError, gaps: Array) -> InputError:
    facts = error.facts
    where = f"row {error.row}" if facts["line"] is None else f"line {facts['line']}"
    return InputError(
        f"{facts['file']}, column {facts['column']!r}, {where}: the cell is empty or NaN, as every "
        f"member is in {gaps.sum():,} of {count(len(gaps), 'row')}. If no fold predicted those, "
        f"leave them out with {leaving_out('nan')}.",
        code=error.code,
        row=error.row,
        unpredicted=int(gaps.sum()),
        **facts,
    )


def _filled_rows(assigned: _Assigned, value: float) -> Array:
    """Mark the rows with this value in every column of predictions; none if lengths differ."""
    masks = [
        _holds(source.file.columns[key], value)
        for source, roles in assigned
        if isinstance(source.file, Table)
        for key in roles.predictions
    ]
    if len(set(map(len, masks))) != 1:
        return np.zeros(0, bool)
    return np.asarray(np.logical_and.reduce(masks))


def _holds(column: Column, value: float) -> Array:
    return rows_filled_with(value, [column.to_array()])


def _hiding(rows: Array, labels: KnownLabels) -> KnownLabels:
    if labels.ignored is not None and labels.ignored.shape == rows.shape:
        rows = rows | labels.ignored
    return replace(labels, ignored=rows)


def _restored(member: Member, hidden: Array, value: float) -> Member:
    """Put the placeholder back, since the rows count if a member from an array predicts them."""
    values = member.values
    are_names = values.dtype.kind == "U"
    filler = np.array(("" if math.isnan(value) else f"{value:g}") if are_names else value)
    if values.dtype.kind == "f":
        filler = filler.astype(values.dtype)
    rows = hidden.reshape(-1, *[1] * (values.ndim - 1))
    return replace(member, values=np.where(rows, filler, values))
