"""Stray quotes. In text that was written without quoting, one would swallow cells and rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from pacdiag._errors import InputError
from pacdiag.files.formats import cells
from pacdiag.files.formats.dialect import Dialect, lines_of, split_rows
from pacdiag.files.formats.grid import QUOTES_ADVICE, SAMPLE_ROWS, Grid

SWALLOWS = (
    "takes in what look like other cells or rows. If they are the text of one cell, pass "
    "quotes=True (--quotes)"
)


def unquoted_separator(text: str, separators: str) -> str | None:
    """Return the separator of a table whose quotes are proved to be ordinary characters.

    The proof is that every line has as many separators as the header, so no cell holds a separator
    or a line break, and yet some quote would take one in.
    """
    if '"' not in text:
        return None
    for separator in separators:
        sign = re.escape(separator)
        open_cell = rf'(?m)(?:^|{sign}) *"(?:[^"{sign}\n]|"")*(?:{sign}|$)'
        if not (_is_even(text, separator, SAMPLE_ROWS) and _has_odd_quotes(text, separator)):
            continue
        if _is_even(text, separator, None) and re.search(open_cell, text):
            return separator
    return None


def _has_odd_quotes(text: str, separator: str) -> bool:
    """Say whether some cell has an odd number of quotes. This is far quicker than a search."""
    others = bytes(set(range(256)) - set(f'"\n{separator}'.encode()))
    return b'"' in text.encode().translate(None, others).replace(b'""', b"")


def _is_even(text: str, separator: str, n_lines: int | None) -> bool:
    """Say whether the lines below any title have one number of separators, and not none."""
    usual = 0
    for line in filter(str.strip, islice(lines_of(text), n_lines)):
        usual = usual or line.count(separator)
        if line.count(separator) != usual:
            return False
    return usual > 0


@dataclass(frozen=True)
class RowShape:
    """What a table's rows look like: which columns hold numbers, and which of those fractions."""

    separator: str
    are_numbers: Sequence[bool]
    are_fractions: Sequence[bool]

    @classmethod
    def of(cls, separator: str, columns: Sequence[Sequence[str]]) -> "RowShape":
        """``columns`` has the first cells of each column."""
        are_numbers = [cells.mostly_numbers(column) for column in columns]
        are_fractions = [
            is_number and 2 * sum(map(_has_mark, column)) > len(column)
            for is_number, column in zip(are_numbers, columns, strict=True)
        ]
        return cls(separator, are_numbers, are_fractions)

    def holds_rows(self, cell: str, position: int) -> bool:
        """Say whether a cell's line breaks mostly lie between the end of a row and a start."""
        lines = [line.split(self.separator) for line in cell.split("\n")]
        lines = [lines[0], *(line for line in lines[1:] if line != [""])]
        fits = [self._is_row_break(*pair, position) for pair in pairwise(lines)]
        return any(fits) and 2 * sum(fits) >= len(fits)

    def _is_row_break(self, above: list[str], below: list[str], position: int) -> bool:
        width = len(self.are_numbers)
        if len(above) < width - position or len(below) <= position:
            return False
        # The cell's own column may hold separators, so the others are counted from the line's ends.
        others = {j: below[j].strip() for j in range(position)}
        others |= {j: above[j - width].strip() for j in range(position + 1, width)}
        numbers = [cell for j, cell in others.items() if self.are_numbers[j]]
        fractions = [cell for j, cell in others.items() if self.are_fractions[j]]
        if not numbers:
            return len(above) in (width, width - position) and len(below) in (width, position + 1)
        has_fraction = not fractions or any(map(_has_mark, fractions))
        return has_fraction and all(map(cells.is_number_or_missing, numbers))


def _has_mark(cell: str) -> bool:
    return "." in cell or "," in cell


def check_short_rows(text: str, dialect: Dialect, grid: Grid) -> None:
    """Refuse a row that lacks just the cells that its quotes took in, where no other lacks any."""
    width, suspect = len(grid.names), None
    for line, row in split_rows(text, dialect):
        if line > grid.last_line and len(row) < width and any(row):
            if len(row) + "".join(row).count(dialect.separator) < width:
                return  # this writer leaves out the blank cells that end a row
            suspect = suspect or line
    if suspect:
        raise stray_quote(grid, suspect, SWALLOWS)


def stray_quote(grid: Grid, line: int, problem: str) -> InputError:
    return InputError(
        f"{grid.place}, line {line}: a quote {problem}. {QUOTES_ADVICE}",
        code="unclosed_quote",
        file=str(grid.path),
        line=line,
        option="quotes",
    )
