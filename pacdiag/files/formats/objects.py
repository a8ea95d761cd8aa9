"""Columns of Python objects, such as lists and dicts, become a `Table` of numbers and text."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count
from pacdiag.files.formats import cells, usual_names
from pacdiag.files.formats.tables import Table
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.rows import tokens_note

#: A name, and an array or a list with an object a row.
Column = tuple[str, Any]
SEQUENCE_ID = "sequence_id"


def by_field(records: Sequence[Mapping[Any, Any]], path: Path) -> list[Column]:
    fields = dict.fromkeys(field for record in records for field in record)
    check_limit("columns", len(fields), path)
    return [(str(field), [record.get(field) for record in records]) for field in fields]


def from_objects(columns: Sequence[Column], path: Path, lines: Sequence[int] | None) -> Table:
    """Make a table with a row an example: where the rows are sequences, a row a token."""
    if not (lengths := _sequence_lengths(columns, path)):
        return Table(path, _spread(columns, path), lines)
    whole = [(name, values) for name, values in columns if _lengths(values) != lengths]
    tokens = [
        (name, [token for value in values for token in value])
        for name, values in columns
        if _lengths(values) == lengths
    ]
    notes = [tokens_note(len(lengths))]
    if not any(usual_names.is_id(name) for name, _ in whole):
        whole.append((SEQUENCE_ID, np.arange(len(lengths))))
        notes.append(Note("numbered_sequences", f"Numbered the sequences, as {SEQUENCE_ID!r}."))
    rows = np.repeat(np.arange(len(lengths)), lengths)
    repeated = Table(path, _spread(whole, path), lines).take(rows)
    table = repeated.with_columns([*repeated.columns.items(), *_spread(tokens, path)])
    table.notes += notes
    return table


def _sequence_lengths(columns: Sequence[Column], path: Path) -> list[int] | None:
    """Count each row's tokens, if it has a list of labels and a list of lists of class scores."""
    labels = [(name, own) for name, own in columns if usual_names.plain(name) in usual_names.LABELS]
    scores = [
        (name, own) for name, own in columns if usual_names.is_prediction(name) and _width(own)
    ]
    if not (labels and scores and (lengths := _lengths(labels[0][1]))):
        return None
    (labels_name, truth), (name, values) = labels[0], scores[0]
    found = [len(value) if _is_list(value) else 0 for value in values]
    # A 0 or 1 for each class may as well be one example's label, beside [members, classes].
    if set(lengths) == {_width(values)} and np.isin(np.concatenate(list(truth)), (0, 1)).all():
        if found != lengths:
            return None
        raise InputError(
            f"{path}: the lists in {name!r} may be of tokens or of members. Save a row for each "
            "token, or for each member and example."
        )
    for row, (n_labels, n_scores) in enumerate(zip(lengths, found, strict=True)):
        if n_labels != n_scores:
            raise InputError(
                f"{path}, row {row}: {labels_name!r} lists {count(n_labels, 'token')}, and "
                f"{name!r} {n_scores:,}. Save a label for each token, such as -100 for padding."
            )
    return lengths


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _width(values: Any) -> int:
    """Return the length of the first inner list, in a column of lists of lists; or else 0."""
    inner = (item for value in values if _is_list(value) for item in value if item is not None)
    first = next(inner, None)
    return len(first) if first is not None and _is_list(first) else 0


def _lengths(values: Any) -> list[int] | None:
    return [len(value) for value in values] if all(map(_is_list, values)) else None


def _is_missing(value: Any) -> bool:
    if _is_list(value) or isinstance(value, Mapping):
        return len(value) == 0
    return cells.is_missing(str(value))


def _spread(columns: Sequence[Column], path: Path) -> Iterator[tuple[str, Array]]:
    """Type each column. Lists and dicts give a column for each of their parts."""
    for name, values in columns:
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.ndim == 1:
            yield name, values
        elif (parts := _parts(values, path)) is not None:
            yield from _spread([(f"{name}_{part}", own) for part, own in parts], path)
        else:
            texts = ["" if value is None else str(value).strip() for value in values]
            yield name, cells.typed(texts, cells.decimal_mark(texts[:1000]))


def _parts(values: Any, path: Path) -> list[Column] | None:
    """Split a column of dicts, or of lists of one length. Some rows may be empty."""
    first = next((value for value in values if not _is_missing(value)), None)
    if not (_is_list(first) or isinstance(first, Mapping)):
        return None
    filled = [value for value in values if not _is_missing(value)]
    if all(isinstance(value, Mapping) for value in filled):
        return by_field([{} if _is_missing(value) else value for value in values], path)
    if len(sizes := set(_lengths(filled) or ())) != 1:
        return None
    check_limit("columns", size := sizes.pop(), path)
    are_floats = all(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in values)
    if are_floats and len(filled) == len(values):  # as from Parquet: too many to type one by one
        return [(str(j), part) for j, part in enumerate(np.stack(list(values), axis=1))]
    rows = [[None] * size if _is_missing(value) else value for value in values]
    return [(str(j), [row[j] for row in rows]) for j in range(size)]
