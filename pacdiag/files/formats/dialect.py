"""The separator and the decimal mark of delimited text, and its rows with their line numbers.

Python's ``csv`` reads a sample here, and the whole text only to find the line of an error.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from pacdiag.files.formats import cells
from pacdiag.files.formats.grid import SAMPLE_ROWS, Row, filled_rows

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
#: The separator of a table with one column: a control code that no text has.
NO_SEPARATOR = "\x1f"
#: Samples stop at about this size, so that a wide table is not read twice over.
_SAMPLE_CHARACTERS = 1 << 18
_LEAST_SAMPLE_LINES = 100
_MOST_SPREAD_LINES = 500


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    """Yield the lines with their endings, without splitting more than is asked for."""
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _split(text: str, separator: str, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    lines = (line.lstrip(" ") for line in lines_of(text, start))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def rows_of(text: str, separator: str) -> Iterator[Row]:
    return filled_rows(_split(text, separator))


def first_width(text: str, start: int, separator: str) -> int:
    """Count the cells, blank ones too, of the widest row down to the first that is not blank."""
    width = 0
    for _, row in _split(text, separator, start):
        width = max(width, len(row))
        if any(map(str.strip, row)):
            break
    return width


def first_rows(text: str, separator: str, most: int) -> list[Row]:
    """Return up to ``most`` rows from the start, or fewer if they are long."""
    rows, size = [], 0
    for row in islice(rows_of(text, separator), most):
        rows.append(row)
        size += len(separator.join(row.cells))
        if size > _SAMPLE_CHARACTERS and len(rows) >= _LEAST_SAMPLE_LINES:
            break
    return rows


def find_separator(text: str) -> str:
    """Choose the separator that gives most rows the same number of cells."""
    lines = list(islice(lines_of(text), SAMPLE_ROWS))
    agreeing: dict[str, int] = {}
    for separator in SEPARATORS:
        if not any(separator in line for line in lines) or (separator == " " and agreeing):
            continue
        try:
            rows = first_rows(text, separator, SAMPLE_ROWS)
        except csv.Error:
            continue
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        n_open_ended = sum(line.rstrip(" \n").endswith(separator) for line in lines)  # as `-100,,`
        if not widths or 2 * (widths.total() + n_open_ended) < len(rows):
            continue
        # Spaces lie between words too, so they separate columns only if numbers follow them.
        if separator != " " or any(map(cells.is_number, rows[-1].cells[1:])):
            agreeing[separator] = max(widths.values())
    return max(agreeing, key=agreeing.__getitem__, default=NO_SEPARATOR)


def find_decimal_mark(text: str, start: int, separator: str) -> tuple[str | None, bool]:
    """Return the decimal mark, if any, and whether the cells prove it."""
    sample = [cell for row in _spread_rows(text, start, separator) for cell in row.cells]
    mark = cells.decimal_mark(sample)
    if mark is None and len(text) - start > _SAMPLE_CHARACTERS:
        # A few fractions among whole numbers may all lie between the sampled lines.
        sample += [cell for row in _rows_with_marks(text, start, separator) for cell in row.cells]
        mark = cells.decimal_mark(sample)
    if mark is not None:
        return mark, True
    if separator == ";" and not any("." in cell for cell in sample):
        return ",", False  # semicolons are used where commas are taken
    return None, False


def _spread_rows(text: str, start: int, separator: str) -> Iterator[Row]:
    """Yield all the rows from ``start`` on or, if they are many, evenly spread lines."""
    size = len(text) - start
    if size <= _SAMPLE_CHARACTERS:
        yield from filled_rows(_split(text, separator, start))
        return
    first_lines = list(islice(lines_of(text, start), SAMPLE_ROWS))
    line_length = sum(map(len, first_lines)) // len(first_lines)
    n_lines = min(1 + _SAMPLE_CHARACTERS // line_length, _MOST_SPREAD_LINES)
    for offset in range(start, len(text), size // n_lines):
        yield from rows_of(_line_around(text, offset), separator)


def _rows_with_marks(text: str, start: int, separator: str) -> Iterator[Row]:
    """Yield a spread sample of the lines that have a point, and of those that have a comma."""
    step = (len(text) - start) // _MOST_SPREAD_LINES
    for mark in ".,".replace(separator, ""):
        position = start
        while (position := text.find(mark, position)) >= 0:
            line = _line_around(text, position)
            yield from rows_of(line, separator)
            position += max(step, len(line))


def _line_around(text: str, position: int) -> str:
    return next(lines_of(text, text.rfind("\n", 0, position) + 1))
