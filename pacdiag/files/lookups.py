"""Labels or groups that are given by id: a dict, a JSON object, or a Series with an index."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.column import Column
from pacdiag.files.roles.given import Input, Options
from pacdiag.files.roles.ids import Ids, is_counter, may_name_rows
from pacdiag.predictions.arrays import as_array


def has_named_rows(value: Any) -> bool:
    """Recognise a dict, or a Series whose index has a name or holds text."""
    if isinstance(value, Mapping):
        return True
    return _is_series(value) and (value.index.name is not None or value.index.dtype.kind == "O")


def in_row_order(
    value: Any, what: str, inputs: Sequence[Input], options: Options, notes: list[Note]
) -> Any:
    """Return the values of a dict or a Series for the members' rows. Others stay as they are."""
    if isinstance(value, Mapping):
        if not value:
            raise InputError(f"{what} is empty.", code="empty_input", option=what.rstrip("="))
        keys = Column.of_array(as_array(list(value), f"The keys of {what}"))
        return as_array(list(value.values()), what)[look_up(keys, what, inputs, options, notes)]
    rows = series_rows(value, what, inputs, options, notes)
    return value if rows is None else value.iloc[rows]


def series_rows(
    value: Any, what: str, inputs: Sequence[Input], options: Options, notes: list[Note]
) -> Array | None:
    """Return the entry of a Series for each of the members' rows, or None to go by position."""
    if not _is_series(value) or options.id_key == "" or not value.index.is_unique:
        return None
    keys = Column.of_array(np.asarray(value.index))
    # Plain integers may be left over from a split, and match a column of ids only by chance.
    is_plain = not has_named_rows(value)
    if is_plain and is_counter(keys):
        return None
    for name, ids in _id_columns(inputs):
        is_row_number = is_counter(ids) and (is_plain or usual_names.is_index(name))
        if not is_row_number and (rows := _rows(keys, ids)).min() >= 0:
            notes += _joined_notes(name, what, rows, keys)
            return rows
    return None


def look_up(
    keys: Column, what: str, inputs: Sequence[Input], options: Options, notes: list[Note]
) -> Array:
    """Return the position among ``keys`` of each of the members' rows.

    Without ids in the members, keys that number all the rows from 0 or 1 are taken for those.
    """
    if options.id_key == "":
        return np.arange(keys.n_rows)
    attempts = [(name, ids, _rows(keys, ids)) for name, ids in _id_columns(inputs)]
    for name, _, rows in attempts:
        if rows.min() >= 0:
            notes += _joined_notes(name, what, rows, keys)
            return rows
    by_position = "If it lists the examples in the members' order, pass id_key='' (--id-key '')."
    for name, ids, rows in attempts:
        if not (usual_names.is_index(name) and is_counter(ids)):
            absent = list(map(str, ids.as_spelled()[rows < 0][:3]))
            raise InputError(
                f"{what} has no entry for {count(int((rows < 0).sum()), 'id')} in {name!r}, such "
                f"as {some(absent)}. If another column holds its ids, name that with id_key= "
                f"(--id-key). {by_position}",
                code="ids_differ",
                ids=tuple(absent),
            )
    if keys.numbers is not None and is_counter(keys.take(order := np.argsort(keys.numbers))):
        return order
    raise InputError(
        f"{what} goes by ids such as {keys.text.cells(slice(1))[0]!r}, but the members have none. "
        f"Name their column or array with id_key= (--id-key). {by_position}",
        code="needs_ids",
        source=what,
    )


def _is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 1 and value.index.nlevels == 1


def _id_columns(inputs: Sequence[Input]) -> Iterator[tuple[str, Column]]:
    """Yield the members' columns that may hold ids. Those that only count the rows come last."""
    for source in (one for one in inputs if one.holds_predictions):
        keys = [*source.id_keys]
        for key, column in getattr(source.file, "columns", {}).items():
            if key not in keys and (usual_names.is_index(key) or may_name_rows(key, column)):
                keys.append(key)
        columns = [(key, source.file.column(key)) for key in keys]
        if columns:
            yield from sorted(columns, key=lambda pair: is_counter(pair[1]))
            return


def _rows(keys: Column, ids: Column) -> Array:
    """Return where each id is among the keys, or -1."""
    held, wanted = Ids(columns={0: [keys], 1: [ids]}).values.values()
    positions = {key: row for row, key in enumerate(held.tolist())}
    return np.array([positions.get(key, -1) for key in wanted.tolist()], np.intp)


def _joined_notes(name: str, what: str, rows: Array, keys: Column) -> Iterator[Note]:
    if not np.array_equal(rows, np.arange(keys.n_rows)):
        yield Note("joined_rows", f"Looked up {name!r} in {what}.", columns=(name,))
