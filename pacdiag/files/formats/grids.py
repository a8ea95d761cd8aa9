"""Delimited text and spreadsheets: where the table is among the rows, and what its header says."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pacdiag._errors import InputError, needing_extra
from pacdiag._types import Array
from pacdiag.files.formats import cells, usual_names
from pacdiag.predictions.limits import check_limit

NO_HEADER = "Found no header, so the first row is an example."
_SAMPLE = 200
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Grid(NamedTuple):
    columns: list[tuple[str, Array]]
    lines: list[int]
    notes: list[str]


def decode(data: bytes, place: object) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-32" if data.startswith(b"\xff\xfe\0\0") else "utf-16")
    try:
        if b"\0" not in data[:1000]:
            return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        pass
    with needing_extra("tables"):
        from charset_normalizer import from_bytes

    matches = from_bytes(data)
    # A few accents among numbers fit many code pages, and Excel's is by far the commonest.
    western = (match for match in matches if "cp1252" in match.could_be_from_charset)
    if (best := next(western, None) or matches.best()) is None:
        raise InputError(f"{place}: this is not text, or is damaged. Save it as UTF-8.")
    return str(best)


def from_text(text: str, place: str) -> Grid:
    separator = _separator(text)
    rows = list(_split(text, separator, strict=True))
    grid = _from_rows(rows, place, "," if separator == ";" else None)
    if separator in (";", "|", " "):
        grid.notes.append(f"Split the columns at {_SEPARATORS[separator]}.")
    return grid


def from_workbook(path: Path) -> dict[str, Grid]:
    """Return each visible sheet that holds a table."""
    with needing_extra("tables"):
        import openpyxl

    sheets = {}
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # many writers declare wrong ones
            texts = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
            rows = list(_filled(enumerate(texts, 1)))
            if len(rows) > 1 and sheet.sheet_state == "visible":
                sheets[sheet.title] = rows
    with_numbers = {
        name: rows
        for name, rows in sheets.items()
        if any(map(cells.is_number, rows[len(rows) // 2].cells))
    }
    return {
        name: _from_rows(rows, f"{path}, sheet {name!r}", None)
        for name, rows in (with_numbers or sheets).items()
    }


def _filled(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Row]:
    """Strip the cells, and drop blank rows and the blank cells that end a row."""
    for line, row in rows:
        own = [cell.strip() for cell in row]
        while own and not own[-1]:
            own.pop()
        if own:
            yield Row(line, own)


def _split(text: str, separator: str | None, strict: bool = False) -> Iterator[Row]:
    stream = io.StringIO(text.rstrip("\x1a"), newline=None)
    lines = (line.lstrip(" ") for line in stream)
    reader = csv.reader(lines, delimiter=separator or "\x1f", skipinitialspace=True)
    for row in _filled((reader.line_num, row) for row in reader):
        if strict and row.cells[-1].count("\n") > _SAMPLE:
            raise ValueError(f"a quote before line {row.line} is never closed")
        yield row


def _separator(text: str) -> str | None:
    """Choose the separator that gives most rows the same number of cells."""
    start = text[: 1 << 22]
    lines = start.splitlines()[:_SAMPLE]
    agreeing = {}
    for separator in _SEPARATORS:
        try:
            rows = list(islice(_split(start, separator), _SAMPLE))
        except csv.Error:
            continue
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        open_ended = sum(line.rstrip(" ").endswith(separator) for line in lines)  # as in `-100,,`
        if widths and 2 * (widths.total() + open_ended) >= len(rows):
            if separator != " ":
                agreeing[separator] = max(widths.values())
            elif not agreeing and any(map(cells.is_number, rows[-1].cells[1:])):
                return separator
    return max(agreeing, key=agreeing.__getitem__, default=None)


def _from_rows(rows: list[Row], place: str, usual_mark: str | None) -> Grid:
    if not rows:
        raise InputError(f"{place}: the file is empty.")
    check_limit("columns", max(len(row.cells) for row in rows[:_SAMPLE]), place)
    start = _start(rows)
    notes = [f"Skipped the title above line {rows[start].line}."] if start else []
    first, body = rows[start].cells, rows[start + 1 :]
    width = Counter(len(row.cells) for row in (body or rows)[:_SAMPLE]).most_common(1)[0][0]
    if _is_header(first, body[:_SAMPLE]):
        names = [first[0].lstrip("# "), *first[1:]] if first != ["#"] else first
        if len(names) == width - 1:  # R writes no name above its row names
            names.insert(0, "")
        body = [row for row in body if row.cells != first]  # as when files are concatenated
    else:
        names, body = [f"column {j + 1}" for j in range(max(width, len(first)))], rows[start:]
        notes.append(NO_HEADER)
    if not body:
        raise InputError(f"{place}: there is a header, but no rows.")

    for line, row in body:
        if len(row) > len(names):
            raise InputError(
                f"{place}, line {line}: {len(row)} cells, where the table has {len(names)} "
                "columns. Quote the cells that hold the separator."
            )
        row += [""] * (len(names) - len(row))
    last = next(cell for cell in body[-1].cells if cell)
    if last.lower().rstrip(":") in _TOTALS and not any(last in row.cells for row in body[:-1]):
        raise InputError(f"{place}, line {body[-1].line}: {last!r} is no example. Remove that row.")

    sample = body[:: max(1, len(body) * len(names) // 20_000)]
    mark = cells.decimal_mark([cell for row in sample for cell in row.cells])
    if mark == ",":
        notes.append("Read commas as decimal marks.")
    elif mark is None and usual_mark and not any("." in c for row in sample for c in row.cells):
        mark = usual_mark
    columns = zip(names, zip(*(row.cells for row in body), strict=True), strict=True)
    filled = [(name, cells.typed(column, mark)) for name, column in columns if name or any(column)]
    return Grid(filled, [row.line for row in body], notes)


def _start(rows: Sequence[Row]) -> int:
    """Count the rows of titles and comments above the table."""
    sizes = [sum(map(bool, row.cells)) for row in rows[:_SAMPLE]]
    usual = Counter(reversed(sizes)).most_common(1)[0][0]
    for i, (_, row) in enumerate(rows[: len(sizes) - 1]):
        below = rows[i + 1].cells
        has_names = any(map(usual_names.is_usual, row)) and sizes[i] >= usual - 1
        is_title = sizes[i] < usual - 1 or (sizes[i] == 1 < usual and row[0] and not has_names)
        if is_title and not cells.is_number(row[0]):
            continue
        words_below = not any(cells.is_number(cell) for cell in below) and not has_names
        if not (words_below and _is_header(below, rows[i + 2 : _SAMPLE], surely=True)):
            return i
    return 0


def _is_header(first: Sequence[str], body: Sequence[Row], surely: bool = False) -> bool:
    below = [[row.cells[j] for row in body if j < len(row.cells)] for j in range(len(first))]
    pairs = list(zip(first, below, strict=True))
    words = [(cell, own) for cell, own in pairs if not cells.is_number(cell)]
    if any(
        (usual_names.is_usual(cell) and cell not in own)
        or (not cells.is_missing(cell) and cells.mostly_numbers(own))
        for cell, own in words
    ):
        return True
    if surely:
        return False
    numbers = [cell for cell in first if cells.is_number(cell)]
    if not numbers:
        return not all(cell in own for cell, own in pairs)
    # pandas numbers the columns that have no names.
    counting = numbers in ([str(j + base) for j in range(len(numbers))] for base in (0, 1))
    fractions = any(cells.decimal_mark(own) for cell, own in pairs if cell in numbers)
    words_below = bool(body) and not any(cells.is_number(cell) for own in below for cell in own)
    stands_out = numbers != ["1"] and (fractions or words_below)
    return counting and (not first[0] or stands_out or len(numbers) > 2)
