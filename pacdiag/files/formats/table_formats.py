"""CSV, Parquet, JSON Lines, xlsx and DataFrames become a `Table`."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._types import Array
from pacdiag.files.formats import cells, grids, usual_names
from pacdiag.files.formats.array_formats import reading
from pacdiag.files.formats.objects import Column, by_field, from_objects
from pacdiag.files.formats.paths import format_of
from pacdiag.files.formats.tables import Table
from pacdiag.predictions.limits import check_limit


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "dtypes")


def read_tables(path: Path) -> dict[str, Table]:
    """Return a file's table under the name ``""``, or a workbook's several sheets by name."""
    suffix = format_of(path)
    with reading(path):
        if suffix == ".xlsx":
            sheets = grids.from_workbook(path)
            if len(sheets) > 1:
                return {
                    name: Table(path, *grid, title=f"{path}, sheet {name!r}")
                    for name, grid in sheets.items()
                }
            return {"": Table(path, *next(iter(sheets.values()), grids.Grid([], [], [])))}
        if suffix in (".parquet", ".pq"):
            with needing_extra("tables"):
                import pandas  # noqa: F401, which pyarrow would import without naming the extra
                from pyarrow import parquet
            with path.open("rb") as stream:
                file = parquet.ParquetFile(stream)
                size = file.metadata.num_rows * file.metadata.num_columns
                check_limit("bytes to unpack into memory", size, path)
                return {"": from_frame(file.read().to_pandas(), path)}
        text = grids.decode(_bytes(path), path)
        if suffix in (".json", ".jsonl", ".ndjson"):
            return {"": _from_json(text, path)}
        grid = grids.from_text(text, str(path))
        columns = (own for name, column in grid.columns for own in _unlisted(name, column))
        return {"": Table(path, columns, grid.lines, grid.notes)}


def _unlisted(name: str, column: Array) -> list[tuple[str, Array]]:
    """Spread the cells ``[0.1, 0.9]`` or ``[0.1 0.9]``, in which pandas writes lists of scores."""
    if column.dtype.kind == "U" and all(c[:1] + c[-1:] in ("[]", "") for c in column):
        rows = [cell[1:-1].replace(",", " ").split() for cell in column.tolist()]
        if len(sizes := {len(row) for row in rows if row}) == 1:
            blank = [""] * sizes.pop()
            parts = [cells.typed(part) for part in zip(*(r or blank for r in rows), strict=True)]
            if all(part.dtype.kind == "f" for part in parts):
                return [(f"{name}_{j}", part) for j, part in enumerate(parts)]
    return [(name, column)]


def _bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        if not stream.peek(2).startswith(b"\x1f\x8b"):
            return stream.read()
        parts: list[bytes] = []
        with gzip.open(stream) as unpacked:
            while part := unpacked.read(1 << 24):
                parts.append(part)
                check_limit("bytes to unpack into memory", len(parts) << 24, path)
        return b"".join(parts)


def _from_json(text: str, path: Path) -> Table:
    """Read an object a line, one list of objects, or one object that holds the columns."""
    advice = (
        'Save an object a line, as in {"label": 1, "probs": [0.2, 0.8]}; in pandas, that is '
        'orient="records".'
    )
    lines = None
    try:
        records = json.loads(text)
    except ValueError as error:
        if text.lstrip().startswith("["):
            raise InputError(f"{path}: this is no list of objects ({error}). {advice}") from None
        filled = {i: own for i, own in enumerate(re.split(r"\r\n?|\n", text), 1) if own.strip()}
        lines, records = list(filled), []
        for line, record in filled.items():
            try:
                records.append(json.loads(record))
            except ValueError as error:
                raise InputError(
                    f"{path}, line {line}: this is not JSON, or is cut off ({error}). {advice}"
                ) from None
    if isinstance(records, dict) and format_of(path) == ".json":
        if not (columns := _json_columns(records)):
            raise InputError(f"{path}: holds a single object, and no rows. {advice}")
        return from_objects(columns, path, None)
    records = records if isinstance(records, list) else [records]
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            where = f"line {lines[row]}" if lines else f"row {row}"
            raise InputError(f"{path}, {where}: this is no object. {advice}")
    return from_objects(by_field(records, path), path, lines)


def _json_columns(saved: dict[str, Any]) -> list[Column]:
    """Return the columns of an object of lists, or of pandas' default orient; or else none."""
    parts = list(saved.values())
    if all(isinstance(part, list) and 0 < len(part) == len(parts[0]) for part in parts):
        # Its "split" orient looks like this when the frame is square.
        return [] if {"columns", "data"} <= saved.keys() else list(saved.items())
    if not all(
        isinstance(part, dict) and part and part.keys() == parts[0].keys() for part in parts
    ):
        return []
    # Objects of objects also hold a frame's rows, or whole arrays by member.
    index = list(parts[0])
    is_flat = any(not isinstance(part[index[0]], list | dict) for part in parts)
    if (
        not is_flat
        or not any(map(usual_names.is_usual, saved))
        or any(map(usual_names.is_usual, index))
    ):
        return []
    columns = [(name, [part[row] for row in index]) for name, part in saved.items()]
    return [*columns, ("__index_level_0__", index)]


def from_frame(frame: Any, path: Path) -> Table:
    """Read a pandas or Polars DataFrame. An index becomes a column."""
    if not hasattr(frame, "iloc"):
        named = [(str(name), frame[name]) for name in frame.columns]
    else:
        named = [
            (" ".join(map(str, name)) if isinstance(name, tuple) else str(name), column)
            for name, column in frame.items()
        ]
        index = frame.index
        for level, name in enumerate(index.names):
            if name is None or name not in frame.columns:
                unnamed = f"__index_level_{level}__"
                named.append((str(name or unnamed), index.get_level_values(level)))
    return from_objects([(name, np.asarray(column)) for name, column in named], path, None)
