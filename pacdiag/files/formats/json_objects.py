"""The columns of a JSON object: lists by name, pandas' layouts, or values by id."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pacdiag.files.formats import usual_names
from pacdiag.files.formats.objects import Field
from pacdiag.predictions.values import mostly_probabilities

_INDEX = "__index_level_0__"


def fields_of_object(saved: Mapping[str, Any]) -> list[Field]:
    """Return the columns, or none if the object is no table or its rows cannot be told."""
    parts = list(saved.values())
    if not parts:
        return []
    if isinstance(saved.get("data"), list):
        if saved.keys() <= {"columns", "name", "index", "data"} and len(saved) > 1:
            return _of_split(saved)
        if isinstance(schema := saved.get("schema"), dict):
            return _of_schema(schema, saved["data"])
    if all(isinstance(part, list) and 0 < len(part) == len(parts[0]) for part in parts):
        if _hold_probabilities(parts):
            return [("probs", parts), (_INDEX, list(saved))]
        return list(saved.items())
    if all(isinstance(part, dict) and part and part.keys() == parts[0].keys() for part in parts):
        return _of_nested(saved)
    return []


def is_lookup(saved: Mapping[str, Any]) -> bool:
    """Recognise one value for each id, unlike one record such as {"label": 1, "prob": 0.8}."""
    are_single = not any(isinstance(value, list | dict) for value in saved.values())
    return are_single and len(saved) > 2 * sum(map(usual_names.is_usual, saved))


def fields_of_rows(rows: Sequence[Sequence[Any]], names: Sequence[Any]) -> list[Field]:
    """Return the columns of rows that are lists, or none if the rows do not fit the names."""
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return []
    titles = (" ".join(map(str, name)) if isinstance(name, list) else str(name) for name in names)
    return [(title, [row[j] for row in rows]) for j, title in enumerate(titles)]


def _of_split(saved: Mapping[str, Any]) -> list[Field]:
    """Read pandas' orient="split", of a DataFrame or of a Series."""
    data = saved["data"]
    if "columns" in saved:
        fields = fields_of_rows(data, saved["columns"])
    else:
        fields = [(str(saved.get("name") or 0), data)]
    index = saved.get("index")
    return [*fields, (_INDEX, index)] if fields and index and len(index) == len(data) else fields


def _of_schema(schema: Mapping[str, Any], records: Sequence[Mapping[str, Any]]) -> list[Field]:
    """Read pandas' orient="table", whose records hold the index too."""
    names = [str(field["name"]) for field in schema["fields"]]
    return [(name, [record.get(name) for record in records]) for name in names]


def _of_nested(saved: Mapping[str, Mapping[str, Any]]) -> list[Field]:
    """Read pandas' {column: {row: value}}, or its transpose, which is orient="index"."""
    outer, inner = _in_order(saved), _in_order(saved[next(iter(saved))])
    fields: list[Field]
    by_outer = [[saved[key][name] for name in inner] for key in outer]
    by_inner = [list(values) for values in zip(*by_outer, strict=True)]
    may_be_columns = _are_columns(outer, inner) and not _hold_probabilities(by_outer)
    if may_be_columns or _hold_probabilities(by_inner):
        rows, fields = inner, list(zip(outer, by_outer, strict=True))
    elif _are_columns(inner, outer) or _hold_probabilities(by_outer):
        rows, fields = outer, list(zip(inner, by_inner, strict=True))
    else:
        return []
    # {member: {key: array}} looks the same, but there each cell lists all the examples.
    firsts = {name: values[0] for name, values in fields}
    telling = [cell for name, cell in firsts.items() if usual_names.is_label(name)]
    if all(_may_list_examples(cell, len(rows)) for cell in telling or firsts.values()):
        return []
    return [*fields, (_INDEX, rows)]


def _hold_probabilities(parts: Sequence[Sequence[Any]]) -> bool:
    """Say whether each list is one example's probabilities, and so a row and no column."""
    if len(parts[0]) < 2 or not all(isinstance(x, int | float) for part in parts for x in part):
        return False
    rows = np.array(parts, np.float64)
    return len(rows) > len(rows.T) and mostly_probabilities(rows)


def _in_order(keys: Collection[str]) -> list[str]:
    """Undo the order 0, 1, 10, 2 that a writer gives to numbers when it sorts the keys as text."""
    is_text_order = all(map(str.isdecimal, keys)) and list(keys) == sorted(keys)
    return sorted(keys, key=int) if is_text_order else list(keys)


def _may_list_examples(cell: Any, n_rows: int) -> bool:
    return isinstance(cell, list | dict) and len(cell) >= n_rows


def _are_columns(names: Collection[str], others: Collection[str]) -> bool:
    """Say whether these keys look more like the names of columns than the others do."""
    return _column_likeness(names) > _column_likeness(others)


def _column_likeness(keys: Collection[str]) -> tuple[float, bool, int]:
    """Usual names count most, then not being numbers, and last being few."""
    usual_share = sum(map(usual_names.is_label, keys)) + sum(map(usual_names.is_prediction, keys))
    return usual_share / len(keys), not all(map(str.isdecimal, keys)), -len(keys)
