"""``Table``: named columns, and the checks of their cells."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag.files.formats import cells
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.array_formats import Entry
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.values import are_whole


class Table(ArrayFile):
    """A file whose arrays are columns. ``lines`` tells where each row came from."""

    noun = "column"

    def __init__(
        self,
        path: Path,
        columns: Iterable[tuple[str, Array]],
        lines: Sequence[int] | Array | None = None,
        notes: Sequence[str] = (),
        title: str | None = None,
    ) -> None:
        self.path, self.title, self.notes = path, title or str(path), list(notes)
        self.used: set[str] = set()
        self.columns: dict[str, Array] = {}
        for j, (name, column) in enumerate(columns):
            check_limit("columns", j + 1, self)
            name = " ".join(cells.composed(name).split()) or f"Unnamed: {j}"
            if name in self.columns:
                raise InputError(f"{self}: two columns are named {name!r}. Rename one.")
            self.columns[name] = column
        self.n_rows = max(map(len, self.columns.values()), default=0)
        if not self.n_rows:
            raise InputError(f"{self}: the table is empty.")
        self._unit = "row" if lines is None else "line"
        self.lines = np.arange(self.n_rows) if lines is None else np.asarray(lines)
        self._entries = {name: Entry(own.shape, own.view) for name, own in self.columns.items()}

    def cell(self, key: str, row: int) -> str:
        """Name a cell in a message."""
        return f"{self.place(key)}, {self._unit} {self.lines[row]}"

    def with_columns(self, columns: Iterable[tuple[str, Array]]) -> "Table":
        """Return a table of the same rows, which shares the record of the columns used."""
        table = Table(self.path, columns, self.lines, self.notes, self.title)
        table.used, table._unit = self.used, self._unit
        return table

    def take(self, rows: Array, title: str | None = None) -> "Table":
        taken = self.with_columns((name, column[rows]) for name, column in self.columns.items())
        taken.lines, taken.used, taken.title = self.lines[rows], set(self.used), title or self.title
        return taken

    def overwriting(self, ignored: Array) -> "Table":
        """Put copies of other rows in place of the ignored, whose cells may hold anything."""
        if not ignored.any() or ignored.all():
            return self
        rows = np.arange(self.n_rows)
        rows[ignored] = np.resize(rows[~ignored], ignored.sum())
        filled = self.with_columns(
            (name, _retyped(own, rows)) for name, own in self.columns.items()
        )
        filled.lines = self.lines[rows]
        return filled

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
        if is_text and all(cell[:1] + cell[-1:] == "[]" for cell in column[:200]):
            raise InputError(
                f"{self.place(key)}: each cell holds a list. For tokens, save a row a token, or "
                "Parquet or JSON Lines with the lists 'labels' and 'logits'. For multi-label data, "
                "save a column of 0 and 1 for each label."
            )
        if is_text and self.holds_numbers(key) and cells.decimal_mark(column[:200].tolist()):
            return self.numbers(key)
        if not may_lack:
            value = "''" if is_text else "nan"
            self.check_filled(key, f", or pass ignore_label={value} (--ignore-label={value})")
        return column


def _retyped(column: Array, rows: Array) -> Array:
    """Return rows of a column in the type that they would have had without the others."""
    part = column[rows]
    if part.dtype.kind == "U":
        texts = part.tolist()
        mark = cells.decimal_mark(texts[:1000])
        typed = cells.typed(texts, mark)
        return typed if mark or typed.dtype.kind != "f" else part
    had_gaps = part.dtype.kind == "f" and np.isnan(column).any()
    if had_gaps and (abs(part) < np.iinfo(np.int32).max).all() and are_whole(part):
        return part.astype(np.int64)
    return part


def folded(name: object) -> str:
    """Drop the differences of case and spacing between two spellings of a name."""
    return re.sub(r"[\s_]+", "_", cells.composed(str(name)).strip().casefold())
