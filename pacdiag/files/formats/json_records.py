"""JSON Lines, and JSON that holds a table."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag.files.formats import lm_eval
from pacdiag.files.formats.array_file import ArrayFile, Entry
from pacdiag.files.formats.json_objects import fields_of_object, fields_of_rows, is_lookup
from pacdiag.files.formats.objects import Field, by_field, from_objects
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.suffixes import suffix_of
from pacdiag.files.formats.text import read_text
from pacdiag.predictions.arrays import as_array

_ADVICE = (
    'Save one object per line, as in {"label": 1, "probs": [0.2, 0.8]}; in pandas, that is '
    'orient="records".'
)


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    """Read one row per line, one list of rows, or one object that holds the columns."""
    text, notes = read_text(path, options)
    saved, lines = _parse(text, path)
    if isinstance(saved, dict) and suffix_of(path) == ".json":
        return [_of_object(saved, path, notes, options)]
    rows = saved if isinstance(saved, list) else [saved]
    if _depth(rows) > 2:  # such as [members, examples, classes]
        array = as_array(rows, str(path))
        return [ArrayFile(path, {"": Entry(array.shape, array.view)}, notes)]
    _check_alike(rows, path, lines)
    if rows and isinstance(rows[0], dict) and lm_eval.is_log(rows):
        return [lm_eval.from_records(rows, path)]
    fields = _fields_of_list(rows, path)
    return [from_objects(fields, path, lines, notes, options=options)]


def _parse(text: str, path: Path) -> tuple[Any, list[int] | None]:
    """Return the text's one value; or else a list of each line's value, and the lines' numbers."""
    try:
        return json.loads(text), None
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and text.strip():
            problem = f"this is not JSON, or is cut off ({error.msg})"
            raise _bad_json(path, problem, line=error.lineno) from None
    records, lines = [], []
    for line, record in enumerate(text.split("\n"), 1):
        if not record.strip():
            continue
        try:
            records.append(json.loads(record))
        except ValueError as error:
            raise _bad_json(path, f"this is not JSON, or is cut off ({error})", line=line) from None
        lines.append(line)
    return records, lines


def _of_object(
    saved: dict[str, Any], path: Path, notes: Sequence[Note], options: FileOptions
) -> ArrayFile:
    if is_lookup(saved):
        fields: list[Field] = [("id", list(saved)), ("label", list(saved.values()))]
        return replace(from_objects(fields, path, notes=notes, options=options), is_lookup=True)
    if not (fields := fields_of_object(saved)):
        raise _bad_json(path, "holds a single object, in which no rows can be told from columns")
    return from_objects(fields, path, notes=notes, options=options)


def _depth(value: Any) -> int:
    return 1 + _depth(value[0]) if isinstance(value, list) and value else 0


def _check_alike(rows: list[Any], path: Path, lines: Sequence[int] | None) -> None:
    shapes = list(map(_shape, rows))
    for row, shape in enumerate(shapes):
        if shape != shapes[0]:
            where = {"line": lines[row]} if lines else {"row": row}
            raise _bad_json(path, f"this is {shape}, but the first row is {shapes[0]}", **where)


def _fields_of_list(rows: list[Any], path: Path) -> list[Field]:
    """Rows are objects, lists of one length, or single values. The last two have no names."""
    if not rows or isinstance(rows[0], dict):
        return by_field(rows, path)
    if isinstance(rows[0], list) and rows[0] and isinstance(rows[0][0], dict):
        return [("output", rows)]  # a record for each class, as from Hugging Face's pipelines
    if isinstance(rows[0], list):
        return fields_of_rows(rows, [f"column {j + 1}" for j in range(len(rows[0]))])
    return [("column 1", rows)]


def _shape(row: Any) -> str:
    if isinstance(row, list):
        return f"a list of {len(row):,}"
    return "an object" if isinstance(row, dict) else "a single value"


def _bad_json(path: Path, problem: str, **where: Any) -> InputError:
    place = ", ".join([str(path), *(f"{unit} {number}" for unit, number in where.items())])
    return InputError(f"{place}: {problem}. {_ADVICE}", code="bad_json", file=str(path), **where)
