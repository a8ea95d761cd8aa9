"""``Table``: named columns from CSV, Parquet, JSON Lines, xlsx or a DataFrame."""

import gzip
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.inputs import cells, grids
from pacdiag.inputs.files import ArrayFile, format_of
from pacdiag.inputs.formats import Entry, reading
from pacdiag.inputs.limits import check_limit


class Table(ArrayFile):
    """A file whose arrays are columns. ``lines`` tells where each row came from."""

    def __init__(
        self,
        path: Path,
        columns: Iterable[tuple[str, Array]],
        lines: Sequence[int] | Array | None = None,
        notes: Sequence[str] = (),
        title: str | None = None,
    ) -> None:
        self.path, self.title, self.notes = path, title or str(path), list(notes)
        self.read: set[str] = set()
        self.columns: dict[str, Array] = {}
        for j, (name, column) in enumerate(columns):
            check_limit("columns", j + 1, self)
            name = " ".join(name.split()) or f"Unnamed: {j}"
            if name in self.columns:
                raise InputError(f"{self}: two columns are named {name!r}. Rename one.")
            self.columns[name] = column
        self.n_rows = max(map(len, self.columns.values()), default=0)
        if not self.n_rows:
            raise InputError(f"{self}: the table is empty.")
        self._unit = "row" if lines is None else "line"
        self.lines = np.arange(self.n_rows) if lines is None else np.asarray(lines)
        self._entries = {name: Entry(own.shape, own.view) for name, own in self.columns.items()}

    def place(self, key: str) -> str:
        return f"{self}, column {key!r}" if key else str(self)

    def cell(self, key: str, row: int) -> str:
        """Name a cell in a message."""
        return f"{self.place(key)}, {self._unit} {self.lines[row]}"

    def take(self, rows: Array, title: str | None = None) -> "Table":
        columns = ((name, column[rows]) for name, column in self.columns.items())
        taken = Table(self.path, columns, self.lines[rows], self.notes, title or self.title)
        taken.read, taken._unit = set(self.read), self._unit
        return taken

    def matching(self, wanted: str) -> list[str]:
        """Return the columns of this name, in any case, or of a pattern such as ``prob_*``."""
        if wanted in self:
            return [wanted]
        pattern = folded(wanted)
        return [key for key in self if folded(key) == pattern] or [
            key for key in self if fnmatchcase(folded(key), pattern)
        ]

    def holds_numbers(self, key: str) -> bool:
        """Say whether a column is meant to hold numbers, whatever its faults."""
        column = self.columns[key]
        if column.dtype.kind == "U":
            sample = column[:: max(1, len(column) // 200)].tolist()
            fractions = sum(cells.decimal_mark([cell]) is not None for cell in sample)
            return cells.mostly_numbers(sample) or 10 * fractions > len(sample)
        return not np.isnan(column).all()

    def numbers(self, key: str) -> Array:
        """Return a column, after checking that each cell is a number."""
        column = self[key]
        if column.dtype.kind == "U":
            texts = column.tolist()
            mark = cells.decimal_mark(texts)
            bad = np.array([cells.to_number(text, mark) is None for text in texts])
            row = int(bad.argmax())
            problem = "is not a number"
            if cells.is_number(texts[row]):
                problem = "may be read in two ways. Write numbers without thousands separators"
            raise InputError(f"{self.cell(key, row)}: {texts[row]!r:.60} {problem}.")
        self.check_filled(key)
        return column

    def check_filled(self, key: str, advice: str = "") -> None:
        column = self.columns[key]
        missing = column == "" if column.dtype.kind == "U" else np.isnan(column)
        if missing.any():
            raise InputError(
                f"{self.cell(key, int(missing.argmax()))}: the cell is empty or NaN. Fill it in, "
                f"or remove that example from every member{advice}."
            )

    def labels(self, key: str, may_lack: bool) -> Array:
        """Return a column of labels. Fractions among text are targets with a faulty cell."""
        column = self[key]
        is_text = column.dtype.kind == "U"
        if is_text and self.holds_numbers(key) and cells.decimal_mark(column[:200].tolist()):
            return self.numbers(key)
        if not may_lack:
            value = "''" if is_text else "nan"
            self.check_filled(key, f", or pass ignore_label={value} (--ignore-label={value})")
        return column


def folded(name: object) -> str:
    """Drop the differences of case and spacing between two spellings of a name."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFC", str(name)).strip().casefold())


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
        text = unicodedata.normalize("NFC", grids.decode(_bytes(path), path))
        if suffix in (".jsonl", ".ndjson"):
            return {"": _from_json_lines(text, path)}
        grid = grids.from_text(text, str(path))
        columns = (own for name, column in grid.columns for own in _unlisted(name, column))
        return {"": Table(path, columns, grid.lines, grid.notes)}


def _unlisted(name: str, column: Array) -> list[tuple[str, Array]]:
    """Spread the cells ``[0.1, 0.9]`` or ``[0.1 0.9]``, in which pandas writes lists of scores."""
    if column.dtype.kind == "U" and all(c[:1] + c[-1:] == "[]" for c in column):
        rows = [cell[1:-1].replace(",", " ").split() for cell in column.tolist()]
        if len(set(map(len, rows))) == 1:
            parts = [cells.typed(part) for part in zip(*rows, strict=True)]
            if parts and all(part.dtype.kind == "f" for part in parts):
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


def _from_json_lines(text: str, path: Path) -> Table:
    records = {}
    for line, record in enumerate(re.split(r"\r\n?|\n", text), 1):
        if record.strip():
            try:
                records[line] = json.loads(record)
            except ValueError as error:
                raise InputError(
                    f"{path}, line {line}: this is not JSON, or is cut off ({error})."
                ) from None
            if not isinstance(records[line], dict):
                raise InputError(f'{path}, line {line}: expected an object, as in {{"label": 1}}.')
    return Table(path, _spread("", list(records.values()), str(path)), list(records))


def from_frame(frame: Any, path: Path) -> Table:
    """Read a pandas or Polars DataFrame. An index becomes a column, unless it only counts."""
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
    columns: list[tuple[str, Array]] = []
    for name, column in named:
        values = np.asarray(column)
        if values.dtype.kind in "biuf" and values.ndim == 1:
            columns.append((name, values))
        else:
            columns += _spread(name, list(values), str(path))
    return Table(path, columns)


def _spread(name: str, values: Sequence[Any], place: str) -> Iterator[tuple[str, Array]]:
    """Type a column of Python objects. Lists and dicts give a column for each of their parts."""
    are_lists = all(isinstance(value, list | tuple | np.ndarray) for value in values)
    if are_lists and len(set(map(len, values))) == 1:
        values = [dict(enumerate(value)) for value in values]
    if all(isinstance(value, Mapping) for value in values):
        parts = list(dict.fromkeys(part for value in values for part in value))
        check_limit("columns", len(parts), place)
        for part in parts:
            own = [value.get(part) for value in values]
            yield from _spread(f"{name}_{part}" if name else str(part), own, place)
    else:
        texts = ["" if value is None else str(value).strip() for value in values]
        yield name, cells.typed(texts, cells.decimal_mark(texts[:1000]))


def require(table: Table, wanted: Iterable[str]) -> list[str]:
    """Return the columns that the user named."""
    found = []
    for name in wanted:
        if not (own := table.matching(name)):
            raise InputError(f"{table}: there is no column {name!r}; it has {some([*table], 20)}.")
        found += own
    return list(dict.fromkeys(found))
