"""The separator and the decimal mark of delimited text, and its rows with their line numbers.

Python's ``csv`` reads a sample here, and the whole text only to find the line of an error.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from pacdiag.files.formats import cells
from pacdiag.files.formats.grid import SAMPLE_ROWS, Row, filled_rows
from pacdiag.files.formats.options import SEPARATORS

#: The separator of a table with one column: a control code that no text has.
NO_SEPARATOR = "\x1f"
#: Samples stop at about this size, so that a wide table is not read twice over.
_SAMPLE_CHARACTERS = 1 << 18
_LEAST_SAMPLE_LINES = 100
_MOST_SPREAD_LINES = 500

_LONGEST_CELL = 2**31 - 1


class Dialect(NamedTuple):
    """The separator of the cells, and whether quotes around a cell protect what it holds."""

    separator: str
    quotes: bool = True

    @property
    def quoting(self) -> Literal[0, 3]:
        return csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    """Yield the lines with their endings, without splitting more than is asked for."""
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def split_rows(text: str, dialect: Dialect, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Yield each row as it was written, after the number of its last line."""
    lines = (line.lstrip(" ") for line in lines_of(text, start))
    csv.field_size_limit(_LONGEST_CELL)  # a cell may hold a whole document
    reader = csv.reader(
        lines, delimiter=dialect.separator, quoting=dialect.quoting, skipinitialspace=True
    )
    return ((reader.line_num, row) for row in reader)


def rows_of(text: str, dialect: Dialect) -> Iterator[Row]:
    return filled_rows(split_rows(text, dialect))


def first_width(text: str, start: int, dialect: Dialect) -> int:
    """Count the cells, blank ones too, of the widest row down to the first that is not blank."""
    width = 0
    for _, row in split_rows(text, dialect, start):
        width = max(width, len(row))
        if any(map(str.strip, row)):
            break
    return width


def first_rows(text: str, dialect: Dialect, most: int) -> list[Row]:
    """Return up to ``most`` rows from the start, or fewer if they are long."""
    rows, size = [], 0
    for row in islice(rows_of(text, dialect), most):
        rows.append(row)
        size += len(dialect.separator.join(row.cells))
        if size > _SAMPLE_CHARACTERS and len(rows) >= _LEAST_SAMPLE_LINES:
            break
    return rows


def find_separator(text: str, quotes: bool) -> str:
    """Choose the separator that gives most rows the same number of cells."""
    lines = list(islice(lines_of(text), SAMPLE_ROWS))
    agreeing: dict[str, int] = {}
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        if separator == " " and agreeing and not _has_commas_in_numbers(lines):
            continue
        rows = first_rows(text, Dialect(separator, quotes), SAMPLE_ROWS)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        n_open_ended = sum(line.rstrip(" \n").endswith(separator) for line in lines)  # as `-100,,`
        if not widths or 2 * (widths.total() + n_open_ended) < len(rows):
            continue
        if separator == "," and _is_one_column_with_commas(lines):
            continue
        # Spaces lie between words too, so they separate columns only if numbers follow them.
        if separator == " " and not any(map(cells.is_number, rows[-1].cells[1:])):
            continue
        # A wrong separator finds more rows, if it splits the lines of a long quoted cell.
        if max(widths.values()) == len(rows) > 1:
            return separator
        agreeing[separator] = max(widths.values())
    return max(agreeing, key=agreeing.__getitem__, default=NO_SEPARATOR)


def _has_commas_in_numbers(lines: list[str]) -> bool:
    """Recognise a header without commas above numbers such as 950 1,050 between spaces."""
    words = [word.strip('"') for line in lines[1:] for word in line.split()]
    return "," not in lines[0] and all(cells.is_number(w) and not w.endswith(",") for w in words)


def _is_one_column_with_commas(lines: list[str]) -> bool:
    """Recognise one name above cells such as 0,25 or 1,050. R's row names would not repeat."""
    header, *body = (line.strip() for line in lines if line.strip())
    if "," in header or not any(cells.to_numbers(body, mark) is not None for mark in ".,"):
        return False
    firsts = {line.partition(",")[0] for line in body}
    are_amounts = all(cells.is_ambiguous(line) for line in body if "," in line)
    return are_amounts or (2 * len(firsts) <= len(body) and not cells.is_number(header))


def find_decimal_mark(text: str, start: int, dialect: Dialect) -> str | None:
    """Return the decimal mark that a sample of the cells proves, if any."""
    sample = [cell for row in _spread_rows(text, start, dialect) for cell in row.cells]
    mark = cells.decimal_mark(sample)
    if mark is None and len(text) - start > _SAMPLE_CHARACTERS:
        # A few fractions among whole numbers may all lie between the sampled lines.
        sample += [cell for row in _rows_with_marks(text, start, dialect) for cell in row.cells]
        mark = cells.decimal_mark(sample)
    return mark


def _spread_rows(text: str, start: int, dialect: Dialect) -> Iterator[Row]:
    """Yield all the rows from ``start`` on or, if they are many, evenly spread lines."""
    size = len(text) - start
    if size <= _SAMPLE_CHARACTERS:
        yield from filled_rows(split_rows(text, dialect, start))
        return
    first_lines = list(islice(lines_of(text, start), SAMPLE_ROWS))
    line_length = sum(map(len, first_lines)) // len(first_lines)
    n_lines = min(1 + _SAMPLE_CHARACTERS // line_length, _MOST_SPREAD_LINES)
    for offset in range(start, len(text), size // n_lines):
        yield from rows_of(_line_around(text, offset), dialect)


def _rows_with_marks(text: str, start: int, dialect: Dialect) -> Iterator[Row]:
    """Yield a spread sample of the lines that have a point, and of those that have a comma."""
    step = (len(text) - start) // _MOST_SPREAD_LINES
    for mark in ".,".replace(dialect.separator, ""):
        position = start
        while (position := text.find(mark, position)) >= 0:
            line = _line_around(text, position)
            yield from rows_of(line, dialect)
            position += max(step, len(line))


def _line_around(text: str, position: int) -> str:
    return next(lines_of(text, text.rfind("\n", 0, position) + 1))
