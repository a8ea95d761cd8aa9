"""What files hold, for ``pacdiag inspect`` to show where they cannot be read as an ensemble."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError, MissingExtra
from pacdiag._types import Array
from pacdiag._words import count, printable
from pacdiag.files.find import find_files, label_files_beside
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.registry import open_file
from pacdiag.files.formats.table import Table
from pacdiag.report.plain_text import INDENT, join_sections, paragraph, table

FIRST_ROWS = 5
_MOST_KEYS = 100
_CELL_WIDTH = 40


def contents(sources: Sequence[str | None], options: FileOptions) -> str:
    """List the columns or arrays in each file. A source that names no file is passed over."""
    paths: list[Path] = []
    for source in filter(None, sources):
        with suppress(InputError):
            paths += find_files([source])
    # A pipe has been read already, and would wait for another writer.
    paths = [path for path in dict.fromkeys([*paths, *label_files_beside(paths)]) if path.is_file()]
    sections = []
    for path in paths[:_MOST_KEYS]:
        try:
            sections += [_listed(file) for file in open_file(path, options)]
        except (InputError, MissingExtra):
            sections.append([printable(f"{path}: cannot be opened"), *_first_lines(path)])
    if len(paths) > _MOST_KEYS:
        sections.append([f"and {count(len(paths) - _MOST_KEYS, 'more file')}"])
    return join_sections(sections)


def _first_lines(path: Path) -> list[str]:
    """Return the start of a text file that is no table, or nothing for any other file."""
    try:
        with path.open("rb") as stream:
            start = stream.read(4096)
    except OSError:
        return []
    lines = [] if b"\0" in start else start.decode(errors="replace").splitlines()
    return [INDENT + printable(line[:200]) for line in lines[:FIRST_ROWS]]


def _listed(file: ArrayFile) -> list[str]:
    rows = [[file.noun, "shape", "type", "first values"]]
    for key in list(file)[:_MOST_KEYS]:
        shape = " x ".join(f"{size:,}" for size in file.shape(key)) or "one value"
        rows.append(
            [repr(short(file.as_saved(key))) if key else "", shape, *_type_and_start(file, key)]
        )
    lines = [printable(f"{file}: {count(len(file), file.noun)}"), *table(rows, "<<<<")]
    if len(file) > _MOST_KEYS:
        lines += paragraph(f"and {len(file) - _MOST_KEYS:,} more")
    return lines


def _type_and_start(file: ArrayFile, key: str) -> tuple[str, str]:
    if file.is_pickled(key):
        return "pickled", "never loaded"
    try:
        if isinstance(file, Table):
            column = file.columns[key]
            dtype, start = column.values.dtype, column.values[:FIRST_ROWS]
        else:
            array = file[key]
            dtype, start = array.dtype, _first_values(array)
    except InputError:
        return "", "cannot be read"
    if dtype.kind in "OSUT":
        return "text", short(", ".join(repr(str(value)) for value in start), 2 * _CELL_WIDTH)
    return dtype.name, ", ".join(map(cell, start))


def _first_values(array: Array) -> Array:
    """Return the first values in row order, without reading the rest."""
    if not array.ndim or not array.size:
        return np.ravel(array)
    corner = tuple(
        slice(math.ceil(FIRST_ROWS / math.prod(array.shape[axis + 1 :])))
        for axis in range(array.ndim)
    )
    return np.ravel(array[corner])[:FIRST_ROWS]


def cell(value: Any) -> str:
    """Return a number, a name or a short row of flags as text."""
    if np.ndim(value):
        return short(" ".join(map(cell, value[:_CELL_WIDTH])))
    return f"{value:.6g}" if isinstance(value, float | np.floating) else short(str(value))


def short(text: str, width: int = _CELL_WIDTH) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
