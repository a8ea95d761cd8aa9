"""Columns of Python objects, such as lists and dicts, become a `Table` of numbers and text."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._words import count
from pacdiag.files.formats import cells, usual_names
from pacdiag.files.formats.column import Column, Text
from pacdiag.files.formats.marks import Marks
from pacdiag.files.formats.named_scores import by_class
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.table import Table
from pacdiag.predictions.arrays import as_string
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.rows import tokens_note

#: A name, and an array or a list with one object per row.
Field: TypeAlias = tuple[str, Any]
SEQUENCE_ID = "sequence_id"


def by_field(records: Sequence[Mapping[Any, Any]], path: Path) -> list[Field]:
    names = dict.fromkeys(name for record in records for name in record)
    check_limit("columns", len(names), path)
    return [(as_string(name), [record.get(name) for record in records]) for name in names]


def from_objects(
    fields: Sequence[Field],
    path: Path,
    lines: Sequence[int] | None = None,
    notes: Sequence[Note] = (),
    *,
    options: FileOptions,
) -> Table:
    """Make a table with one row per example. Where the rows are sequences, each token is one."""
    decimal = options.decimal
    line_of = None if lines is None else lines.__getitem__
    if not (lengths := _sequence_lengths(fields, path, options.lists)):
        return Table.of(path, _spread(fields, path, decimal), line_of=line_of, notes=notes)

    of_sequences, of_tokens = [], []
    for name, values in fields:
        if _lengths(values) == lengths:
            of_tokens.append((name, [token for sequence in values for token in sequence]))
        else:
            of_sequences.append((name, values))
    notes = [*notes, tokens_note(len(lengths))]
    if not any(usual_names.is_id(name) for name, _ in of_sequences):
        of_sequences.append((SEQUENCE_ID, np.arange(len(lengths))))
        notes.append(Note("numbered_sequences", f"Numbered the sequences, as {SEQUENCE_ID!r}."))
    rows = np.repeat(np.arange(len(lengths)), lengths)
    repeated = [(name, column.take(rows)) for name, column in _spread(of_sequences, path, decimal)]
    table = Table.of(
        path, [*repeated, *_spread(of_tokens, path, decimal)], line_of=line_of, notes=notes
    )
    return replace(table, origins=rows)


def _sequence_lengths(fields: Sequence[Field], path: Path, lists: str | None) -> list[int] | None:
    """Count each row's tokens, if it has a list of labels and a list of lists of class scores."""
    label_fields = [field for field in fields if usual_names.is_label(field[0])]
    score_fields = [
        (name, values)
        for name, values in fields
        if usual_names.is_prediction(name) and _inner_length(values)
    ]
    if not (label_fields and score_fields) or lists == "members":
        return None
    (labels_name, labels), (scores_name, scores) = label_fields[0], score_fields[0]
    if not (lengths := _lengths(labels)):
        return None
    score_lengths = [len(value) if _is_list(value) else 0 for value in scores]
    # A 0 or 1 for each class may as well be one example's label, beside [members, classes].
    is_one_per_class = set(lengths) == {_inner_length(scores)}
    if lists is None and is_one_per_class and np.isin(np.concatenate(list(labels)), (0, 1)).all():
        if score_lengths != lengths:
            return None
        raise InputError(
            f"{path}: the lists in {scores_name!r} may be of tokens or of members. Say which "
            "with lists='examples' (--lists examples) for tokens, or with lists='members'.",
            code="ambiguous_lists",
            file=str(path),
            column=scores_name,
            option="lists",
        )
    for row, (n_labels, n_scores) in enumerate(zip(lengths, score_lengths, strict=True)):
        if n_labels != n_scores:
            raise InputError(
                f"{path}, row {row}: {labels_name!r} lists {count(n_labels, 'token')}, and "
                f"{scores_name!r} {n_scores:,}. Save a label for each token, such as -100 for "
                "padding.",
                code="token_counts_differ",
                row=row,
                file=str(path),
            )
    return lengths


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _inner_length(values: Any) -> int:
    """Return the length of the first inner list, in a column of lists of lists; or else 0."""
    if _are_numbers(values):
        return 0
    inner = (item for value in values if _is_list(value) for item in value if item is not None)
    first = next(inner, None)
    return len(first) if first is not None and _is_list(first) else 0


def _lengths(values: Any) -> list[int] | None:
    return [len(value) for value in values] if all(map(_is_list, values)) else None


def _is_missing(value: Any) -> bool:
    if _is_list(value) or isinstance(value, Mapping):
        return len(value) == 0
    return cells.is_missing(str(value))


def _are_numbers(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.ndim == 1


def _spread(
    fields: Sequence[Field], path: Path, decimal: str | None, in_list: bool = False
) -> Iterator[tuple[str, Column]]:
    """Yield the columns. Dicts, and lists of one length, give a column for each of their parts."""
    for name, values in fields if in_list else by_class(fields):
        if (split := _parts(values, path)) is None:
            yield name, replace(_column(values, decimal), is_list_entry=in_list)
        else:
            parts, are_entries = split
            yield from _spread(
                [(f"{name}_{key}", part) for key, part in parts], path, decimal, are_entries
            )


def _column(values: Any, decimal: str | None) -> Column:
    if _are_numbers(values):
        return Column.of_numbers(values)
    types = set(map(type, values))
    with suppress(OverflowError):  # long ids stay text, since floats would merge them
        if types == {int}:
            return Column.of_numbers(np.array(values, np.int64))
        if types == {float}:
            return Column.of_numbers(np.array(values, np.float64))
    if not any(issubclass(type_, str | bytes) for type_ in types):
        text = Text.of("" if value is None else str(value) for value in values)
        return replace(Column.of_text(text, "."), is_written=False)
    return Marks(decimal).column(Text.of(map(_spelled, values)))


def _spelled(value: Any) -> str:
    """Spell a cell among text, where pandas marks a gap with NaN or NA, and others with None."""
    is_gap = value is None or (not isinstance(value, str | bytes) and _is_missing(value))
    return "" if is_gap else as_string(value)


def _parts(values: Any, path: Path) -> tuple[list[Field], bool] | None:
    """Split a column of dicts or of lists, and say if they were lists. Some rows may be empty."""
    if _are_numbers(values):
        return None
    first = next((value for value in values if not _is_missing(value)), None)
    if not (_is_list(first) or isinstance(first, Mapping)):
        return None
    filled = [value for value in values if not _is_missing(value)]
    if all(isinstance(value, Mapping) for value in filled):
        return by_field([{} if _is_missing(value) else value for value in values], path), False
    if len(sizes := set(_lengths(filled) or ())) != 1:
        return None
    check_limit("columns", size := sizes.pop(), path)
    are_floats = all(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in values)
    if are_floats and len(filled) == len(values):  # as from Parquet: too many to type one by one
        return [(str(j), part) for j, part in enumerate(np.stack(list(values), axis=1))], True
    rows = [[None] * size if _is_missing(value) else value for value in values]
    return [(str(j), [row[j] for row in rows]) for j in range(size)], True
