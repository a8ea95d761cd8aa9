"""JSON Lines, and JSON that holds a table."""

import json
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError
from pacdiag.files.formats import lm_eval, usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.objects import Field, by_field, from_objects
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.suffixes import suffix_of
from pacdiag.files.formats.text import read_text

_ADVICE = (
    'Save an object a line, as in {"label": 1, "probs": [0.2, 0.8]}; in pandas, that is '
    'orient="records".'
)


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    """Read one object per line, one list of objects, or one object that holds the columns."""
    text, notes = read_text(path, options)
    saved, lines = _parse(text, path)
    if isinstance(saved, dict) and suffix_of(path) == ".json":
        if not (fields := _fields_of_object(saved)):
            raise _bad_json(path, "holds a single object, and no rows")
        return [from_objects(fields, path, notes=notes)]

    records = saved if isinstance(saved, list) else [saved]
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            where = {"line": lines[row]} if lines else {"row": row}
            raise _bad_json(path, "this is no object", **where)
    if lm_eval.is_log(records):
        return [lm_eval.from_records(records, path)]
    return [from_objects(by_field(records, path), path, lines, notes)]


def _parse(text: str, path: Path) -> tuple[Any, list[int] | None]:
    """Return the text's one value; or else a list of each line's value, and the lines' numbers."""
    try:
        return json.loads(text), None
    except ValueError as error:
        if text.lstrip().startswith("["):
            raise _bad_json(path, f"this is no list of objects ({error})") from None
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


def _fields_of_object(saved: dict[str, Any]) -> list[Field]:
    """Return the columns of an object of lists, or of pandas' default orient; or else none."""
    parts = list(saved.values())
    if all(isinstance(part, list) and 0 < len(part) == len(parts[0]) for part in parts):
        # pandas' "split" orient looks like this when the frame is square.
        return [] if {"columns", "data"} <= saved.keys() else list(saved.items())
    if not all(
        isinstance(part, dict) and part and part.keys() == parts[0].keys() for part in parts
    ):
        return []
    # Accept only pandas' {column: {row: value}}. Its transpose, and {member: {key: array}}, look
    # the same.
    index = list(parts[0])
    is_flat = any(not isinstance(part[index[0]], list | dict) for part in parts)
    names_columns = any(map(usual_names.is_usual, saved))
    if not (is_flat and names_columns) or any(map(usual_names.is_usual, index)):
        return []
    fields = [(name, [part[row] for row in index]) for name, part in saved.items()]
    return [*fields, ("__index_level_0__", index)]


def _bad_json(path: Path, problem: str, **where: Any) -> InputError:
    place = ", ".join([str(path), *(f"{unit} {number}" for unit, number in where.items())])
    return InputError(f"{place}: {problem}. {_ADVICE}", code="bad_json", file=str(path), **where)
