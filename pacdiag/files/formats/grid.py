"""Where the table is among the rows of a text file or a sheet, and what its header says."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag.files.formats import cells, usual_names
from pacdiag.files.formats.column import Text
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.values import mostly_probabilities

#: So many rows decide where the table starts, and as many more whether it has a header.
SAMPLE_ROWS = 200
DECIMAL_COMMAS = Note("decimal_commas", "Read commas as decimal marks.")
QUOTES_ADVICE = "If quotes are ordinary characters in this file, pass quotes=False (--no-quotes)."
_CLASS = re.compile(r"-?[0-9]+(\.0)?")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class Row(NamedTuple):
    """The cells of a row, and the line on which it ends."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Grid:
    """The names of a table's columns, and which rows are its examples.

    ``header`` has the header's cells as they were written. The examples are below ``last_line``.
    """

    path: Path
    place: str
    names: Sequence[str]
    header: Sequence[str] | None
    last_line: int
    notes: Sequence[Note]

    def examples(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows of examples, padded to the table's width. A longer one is refused."""
        width = len(self.names)
        for line, row in rows:
            # The header comes again where files were concatenated.
            if line <= self.last_line or row == self.header:
                continue
            if len(row) > width:
                raise InputError(
                    f"{self.place}, line {line}: {len(row)} cells, where the table has {width} "
                    "columns. Quote the cells that hold the separator, such as 1,050. If the "
                    "columns were split wrongly, name the separator with separator= (--separator). "
                    f"{QUOTES_ADVICE}",
                    code="too_many_cells",
                    file=str(self.path),
                    line=line,
                )
            yield Row(line, row + [""] * (width - len(row)))

    def no_examples(self) -> InputError:
        return InputError(
            f"{self.place}: there is a header, but no rows.",
            code="empty_table",
            file=str(self.path),
        )

    def totals_error(self, word: str, line: int) -> InputError:
        return InputError(
            f"{self.place}, line {line}: {word!r} is no example. Remove that row.",
            code="totals_row",
            file=str(self.path),
            line=line,
        )


def filled_rows(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Row]:
    """Strip the cells, and drop blank rows and the blank cells that end a row."""
    for line, row in rows:
        stripped = list(map(str.strip, row))
        while stripped and not stripped[-1]:
            stripped.pop()
        if stripped:
            yield Row(line, stripped)


def totals_word(first_cell: str, texts: Iterable[Text]) -> str | None:
    """Return the last row's first cell if it is a word such as "Total" that no other row has."""
    if first_cell.lower().rstrip(":") not in _TOTALS:
        return None
    is_repeated = any(text.equal_to(first_cell)[:-1].any() for text in texts)
    return None if is_repeated else first_cell


def find_grid(rows: Sequence[Row], path: Path, place: str) -> Grid:
    """Find the table's start and its header, from the first rows."""
    if not rows:
        raise InputError(f"{place}: the file is empty.", code="empty_table", file=str(path))
    check_limit("columns", max(len(row.cells) for row in rows[:SAMPLE_ROWS]), place)
    start = _count_titles(rows)
    first, body = rows[start], rows[start + 1 : start + 1 + SAMPLE_ROWS]
    notes = []
    if start:
        sentence = f"Skipped the title above line {first.line}."
        notes.append(Note("skipped_title", sentence, line=first.line))
    width = Counter(len(row.cells) for row in body or rows[:SAMPLE_ROWS]).most_common(1)[0][0]

    if not _is_header(first.cells, body):
        names = [f"column {j + 1}" for j in range(max(width, len(first.cells)))]
        notes.append(Note("no_header", "Found no header, so the first row is an example."))
        return Grid(path, place, names, None, rows[start - 1].line if start else 0, notes)
    names = list(first.cells)
    if names != ["#"]:
        names[0] = names[0].lstrip("# ")  # numpy.savetxt writes the header as a comment
    # R writes no name above its row names. Those never repeat, unlike the 1 of an unquoted 1,050.
    if len(names) == width - 1 and not _repeats_first_cell(body, first):
        names.insert(0, "")
    return Grid(path, place, names, first.cells, first.line, notes)


def _repeats_first_cell(body: Sequence[Row], header: Row) -> bool:
    """Look only above any second header, below which the row names start again."""
    firsts = [row.cells[0] for row in takewhile(lambda row: row.cells != header.cells, body)]
    return 2 * len(set(firsts)) <= len(firsts)


def _count_titles(rows: Sequence[Row]) -> int:
    """Count the rows of titles and comments above the table."""
    sizes = [len(row.cells) - row.cells.count("") for row in rows[:SAMPLE_ROWS]]
    usual = Counter(reversed(sizes)).most_common(1)[0][0]
    for i, (_, row) in enumerate(rows[: len(sizes) - 1]):
        below = rows[i + 1].cells
        has_names = any(map(usual_names.is_usual, row)) and sizes[i] >= usual - 1
        is_title = sizes[i] < usual - 1 or (sizes[i] == 1 < usual and row[0] and not has_names)
        if is_title and not cells.is_number(row[0]):
            continue
        has_words_below = not any(map(cells.is_number, below)) and not has_names
        if not (has_words_below and _names_columns(below, rows[i + 2 : SAMPLE_ROWS])):
            return i
    return 0


def cells_below(body: Sequence[Row], j: int) -> list[str]:
    return [row.cells[j] for row in body if j < len(row.cells)]


def _names_columns(first: Sequence[str], body: Sequence[Row]) -> bool:
    """Say whether a row surely is a header: it has a usual name, or a word above numbers."""
    for j, cell in enumerate(first):
        if cells.is_number(cell):
            continue
        below = cells_below(body, j)
        if usual_names.is_usual(cell) and cell not in below:
            return True
        if not cells.is_missing(cell) and cells.mostly_numbers(below):
            return True
    return False


def _are_classes_above_probabilities(numbers: Mapping[int, str], body: Sequence[Row]) -> bool:
    """Recognise a header such as ``-1,1`` or ``3,5,7``, which cannot be a row of probabilities."""
    numerals = list(numbers.values())
    if len(set(numerals)) < max(len(numerals), 2) or not all(map(_CLASS.fullmatch, numerals)):
        return False
    below = [cells.to_numbers(cells_below(body, j)) for j in numbers]
    columns = [column for column in below if column is not None and len(column) == len(body) > 0]
    if len(columns) < len(numerals) or not mostly_probabilities(np.column_stack(columns)):
        return False
    return min(numbers) > 0 or {float(numeral) for numeral in numerals} != {0, 1}


def _is_header(first: Sequence[str], body: Sequence[Row]) -> bool:
    if _names_columns(first, body):
        return True
    numbers = {j: cell for j, cell in enumerate(first) if cells.is_number(cell)}
    if not numbers:
        return not all(cell in cells_below(body, j) for j, cell in enumerate(first))

    if _are_classes_above_probabilities(numbers, body):
        return True

    # pandas numbers the columns that have no names.
    numerals = list(numbers.values())
    if numerals not in ([str(j + base) for j in range(len(numbers))] for base in (0, 1)):
        return False
    if not first[0] or len(numbers) > 2:
        return True
    has_fractions_below = any(cells.decimal_mark(cells_below(body, j)) for j in numbers)
    all_below = (cell for row in body for cell in row.cells[: len(first)])
    has_words_below = bool(body) and not any(map(cells.is_number, all_below))
    return numerals != ["1"] and (has_fractions_below or has_words_below)
