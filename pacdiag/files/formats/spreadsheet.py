"""Excel workbooks. Each visible sheet that holds a table counts as a file."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from pacdiag._errors import needing_extra
from pacdiag.files.formats import cells
from pacdiag.files.formats.column import Text, list_columns
from pacdiag.files.formats.grid import DECIMAL_COMMAS, Row, filled_rows, find_grid, totals_word
from pacdiag.files.formats.marks import Marks
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.table import Table

_MARK_CELLS = 20_000


def read(path: Path, options: FileOptions) -> list[Table]:
    sheets = _visible_sheets(path)
    # A sheet without numbers is a cover or a legend, unless all are so.
    with_numbers = {
        name: rows
        for name, rows in sheets.items()
        if any(map(cells.is_number, rows[len(rows) // 2].cells))
    }
    sheets = with_numbers or sheets
    if not sheets:
        return [Table.of(path, [])]  # which refuses an empty table
    return [
        _table(rows, path, name, len(sheets) > 1, options.decimal) for name, rows in sheets.items()
    ]


def _visible_sheets(path: Path) -> dict[str, list[Row]]:
    with needing_extra("tables"):
        import openpyxl

    sheets = {}
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # many writers declare wrong ones
            texts = ([_spelled(cell) for cell in row] for row in sheet.values)
            rows = list(filled_rows(enumerate(texts, 1)))
            if len(rows) > 1 and sheet.sheet_state == "visible":
                sheets[sheet.title] = rows
    return sheets


def _spelled(cell: object) -> str:
    """Spell a cell. A stored number gets a fourth decimal, lest 1.234 pass for thousands."""
    text = "" if cell is None else str(cell)
    return f"{text}0" if isinstance(cell, float) and cells.is_ambiguous(text) else text


def _table(
    rows: Sequence[Row], path: Path, sheet: str, is_one_of_several: bool, decimal: str | None
) -> Table:
    grid = find_grid(rows, path, f"{path}, sheet {sheet!r}")
    if not (examples := list(grid.examples(rows))):
        raise grid.no_examples()
    texts = [Text.of(column) for column in zip(*(row.cells for row in examples), strict=True)]
    if word := totals_word(next(filter(None, examples[-1].cells)), texts):
        raise grid.totals_error(word, examples[-1].line)

    sample = examples[:: max(1, len(examples) * len(texts) // _MARK_CELLS)]
    mark = cells.decimal_mark([cell for row in sample for cell in row.cells])
    marks = Marks(decimal, mark)
    columns = []
    for name, text in zip(grid.names, texts, strict=True):
        if name or any(text.spellings):
            columns += list_columns(name, text) or [(name, marks.column(text))]
    return Table.of(
        path,
        columns,
        line_of=[row.line for row in examples].__getitem__,
        notes=[*grid.notes, DECIMAL_COMMAS] if mark == "," else grid.notes,
        sheet=sheet if is_one_of_several else "",
    )
