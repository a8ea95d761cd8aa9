"""CSV, TSV and other delimited text, as people and spreadsheets write it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag.files.formats import cells, dialect
from pacdiag.files.formats.array_file import reading
from pacdiag.files.formats.column import Column, Text
from pacdiag.files.formats.grid import (
    DECIMAL_COMMAS,
    SAMPLE_ROWS,
    Grid,
    Row,
    find_grid,
    totals_word,
)
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.splitting import Splitter
from pacdiag.files.formats.table import Table
from pacdiag.files.formats.text import read_text
from pacdiag.predictions.values import are_whole

#: A cell of more lines than this has swallowed rows after a stray quote.
_MOST_LINES_IN_CELL = 200


@dataclass(frozen=True)
class _Rescanner:
    """Reads the text again row by row, which is slow, to find the line of a fault."""

    text: str
    separator: str
    grid: Grid

    def line_of(self, row: int) -> int:
        with reading(self.grid.path):
            return next(islice(self._examples(), row, None)).line

    def check_rows(self) -> None:
        """Refuse the first row that has too many cells, or a quote that is left open."""
        for _ in self._examples():
            pass

    def _examples(self) -> Iterator[Row]:
        for row in self.grid.examples(dialect.rows_of(self.text, self.separator)):
            if next(filter(None, reversed(row.cells))).count("\n") > _MOST_LINES_IN_CELL:
                raise self.unclosed_quote(row.line)
            yield row

    def unclosed_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.grid.place}: the file is cut off or damaged (a quote before line {line} is "
            "never closed). Save or copy it again.",
            code="unclosed_quote",
            file=str(self.grid.path),
            line=line,
        )


def read(path: Path, options: FileOptions) -> list[Table]:
    text, encoding_notes = read_text(path, options)
    text = text.rstrip("\x1a")  # the end-of-file mark of DOS
    text = text.replace("\0", "\ufffd")  # pandas would end the cell there, and read 0.5\0 as 0.5
    separator = dialect.find_separator(text)
    grid = find_grid(dialect.first_rows(text, separator, 2 * SAMPLE_ROWS + 1), path, str(path))
    start = sum(map(len, islice(dialect.lines_of(text), grid.last_line)))
    mark, is_proved = dialect.find_decimal_mark(text, start, separator)
    # Given a first row that is longer than the header, pandas would drop cells.
    width = max(len(grid.names), dialect.first_width(text, start, separator))
    rescanner = _Rescanner(text, separator, grid)
    columns = _read_columns(Splitter(text, start, separator, mark, width), grid, rescanner)

    notes = [*encoding_notes, *grid.notes]
    if mark == "," and is_proved:
        notes.append(DECIMAL_COMMAS)
    if separator in (";", "|", " "):
        sentence = f"Split the columns at {dialect.SEPARATORS[separator]}."
        notes.append(Note("separator", sentence, separator=separator))
    return [Table.of(path, columns, line_of=rescanner.line_of, notes=notes)]


def _read_columns(
    splitter: Splitter, grid: Grid, rescanner: _Rescanner
) -> list[tuple[str, Column]]:
    """Return the named columns of the rows that are examples."""
    splitter, split = _split(splitter, rescanner)
    split, rows = _only_examples(split, splitter, grid)
    if not len(rows):
        raise grid.no_examples()

    texts = [part for part in split if isinstance(part, Text)]
    has_surplus = not all(map(_is_blank, split[len(grid.names) :]))
    if has_surplus or ('"' in splitter.text and any(map(_has_cell_of_many_lines, texts))):
        rescanner.check_rows()
    if word := totals_word(_first_word_of_last_row(split), texts):
        raise grid.totals_error(word, rescanner.line_of(len(rows) - 1))

    columns = []
    for j, (name, part) in enumerate(zip(grid.names, split, strict=False)):
        if not name and _is_blank(part):
            continue
        if isinstance(part, Text):
            columns += _list_entries(name, part) or [(name, Column.of_text(part, splitter.mark))]
        else:
            read_text = partial(_spelling, splitter, j, part, rows)
            columns.append((name, Column(len(part), part.view, read_text)))
    return columns


def _split(splitter: Splitter, rescanner: _Rescanner) -> tuple[Splitter, list[Array | Text]]:
    """Return the columns, and the splitter that could read them."""
    from pandas.errors import ParserError

    try:
        return splitter, splitter.columns()
    except ParserError:
        rescanner.check_rows()
    # No row has too many cells, unless they are blank. So the fault is that, or an open quote.
    splitter = splitter.dropping_surplus()
    try:
        return splitter, splitter.columns()
    except ParserError:
        raise rescanner.unclosed_quote(1 + splitter.text.rstrip().count("\n")) from None


def _only_examples(
    split: list[Array | Text], splitter: Splitter, grid: Grid
) -> tuple[list[Array | Text], Array]:
    """Drop blank rows and repeats of the header. Also return the numbers of the rows kept."""
    is_dropped = _rows_like(split, [])
    numeric = {j: part for j, part in enumerate(split) if not isinstance(part, Text)}
    as_text: dict[int, Text] = {}
    if grid.header and _rows_like(split, grid.header).any():
        # Only the spelling tells the header 0,1 from the example 0.0,1.0.
        as_text = splitter.texts(list(numeric))
    elif is_dropped.any():
        # The blank rows have made floats of the integers.
        as_text = splitter.texts([j for j, numbers in numeric.items() if are_whole(numbers)])
    split = [as_text.get(j, part) for j, part in enumerate(split)]
    if grid.header:
        is_dropped |= _rows_like(split, grid.header)

    rows = np.flatnonzero(~is_dropped)
    return [part.take(rows) for part in split] if is_dropped.any() else split, rows


def _rows_like(split: Sequence[Array | Text], wanted: Sequence[str]) -> Array:
    """Mark the rows that hold these cells, and then blank ones. Numbers are compared by value."""
    first = split[0]
    are_like = np.ones(len(first.codes if isinstance(first, Text) else first), bool)
    padded = chain(map(cells.composed, wanted), repeat(""))
    # Numbers go first: they are quicker to compare, and mostly settle it.
    pairs = sorted(zip(split, padded, strict=False), key=lambda pair: isinstance(pair[0], Text))
    for part, cell in pairs:
        if isinstance(part, Text):
            are_like &= part.equal_to(cell)
        elif cell:
            are_like &= cells.is_number(cell) and part == cells.to_number(cell, None)
        else:
            are_like &= np.isnan(part)
        if not are_like.any():
            break
    return are_like


def _is_blank(part: Array | Text) -> bool:
    return not any(part.spellings) if isinstance(part, Text) else bool(np.isnan(part).all())


def _has_cell_of_many_lines(text: Text) -> bool:
    long_cells = (cell for cell in text.spellings if len(cell) > _MOST_LINES_IN_CELL)
    return any(cell.count("\n") > _MOST_LINES_IN_CELL for cell in long_cells)


def _first_word_of_last_row(split: Sequence[Array | Text]) -> str:
    """Return the last row's first cell that is not blank, unless that is a number."""
    for part in split:
        if not isinstance(part, Text):
            if not np.isnan(part[-1]):
                break
        elif cell := part.spellings[part.codes[-1]]:
            return str(cell)
    return ""


def _spelling(splitter: Splitter, position: int, numbers: Array, rows: Array) -> Text | None:
    text = splitter.spelling(position, numbers)
    return text if text is None or len(rows) == len(text.codes) else text.take(rows)


def _list_entries(name: str, text: Text) -> list[tuple[str, Column]]:
    """Spread the cells ``[0.1, 0.9]`` or ``[0.1 0.9]``, in which pandas writes lists of scores."""
    if not all(cell[:1] + cell[-1:] in ("[]", "") for cell in text.spellings):
        return []
    lists = [cell[1:-1].replace(",", " ").split() for cell in text.spellings]
    if len(sizes := {len(entries) for entries in lists if entries}) != 1:
        return []
    blank = [""] * sizes.pop()
    columns = []
    for j, entry in enumerate(zip(*(entries or blank for entries in lists), strict=True)):
        numbers = cells.to_numbers(entry)
        if numbers is None or numbers.dtype.kind != "f":
            return []
        column = Column.of_numbers(numbers[text.codes])
        columns.append((f"{name}_{j}", replace(column, is_list_entry=True)))
    return columns
