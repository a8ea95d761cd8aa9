"""Whether the point or the comma is a column's decimal mark, since 1.050 may be 1.05 or 1050.

The user's word comes first, then the column's own cells, then the rest of the file. Where none of
them settles it, the column is refused if it looks like amounts, and otherwise read with a warning.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag.files.formats import cells
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.column import Column, Text
from pacdiag.files.formats.table import DECIMAL_ADVICE, Table

_SAMPLE_CELLS = 200


class _Reading(NamedTuple):
    """A column's numbers, if it has any, and a cell that may have meant another."""

    numbers: Array | None
    doubt: str | None = None


@dataclass(frozen=True)
class Marks:
    """What is known of a file's decimal mark.

    Attributes
    ----------
    stated : str or None
        The mark that the user named.
    proved : str or None
        The mark that a sample of the file's cells proves.
    separator : str
        What separates the cells, if the file is delimited text.
    """

    stated: str | None = None
    proved: str | None = None
    separator: str = ""

    def likeliest(self, first_cells: Iterable[Sequence[str]]) -> str:
        """Return the mark with which to try the plain numbers, given each column's first cells."""
        has_points = any("." in cell for column in first_cells for cell in column)
        return (
            self.stated or self.proved or ("," if self.separator == ";" and not has_points else ".")
        )

    def column(self, text: Text) -> Column:
        """Return a column whose numbers are read on first use."""
        read = cache(partial(self._read, text))
        column = Column(len(text.codes), lambda: read().numbers, lambda: text)
        return replace(column, read_doubt=lambda: read().doubt)

    def needs_spelling(self, numbers: Array, first_cells: Sequence[str], mark: str) -> bool:
        """Say whether floats that were read with the likeliest mark may be amounts around 1000.

        This spares most columns a second, slower reading as text.
        """
        if numbers.dtype.kind != "f" or self.stated or cells.prove(mark, first_cells):
            return False
        sizes = abs(numbers)
        if (sizes >= 1000).any() or ((sizes > 0) & (sizes < 1)).any():
            return False
        hundreds = sizes[sizes >= 100]
        # Of numbers with three decimals, one in a thousand is whole by chance.
        return bool(100 * np.count_nonzero(hundreds == np.floor(hundreds)) > len(hundreds))

    def guessed_cell(self, first_cells: Sequence[str]) -> str | None:
        """Return a cell such as 1.050, if many are like it and nothing says what they mean."""
        if self.stated or self.proved or self._is_from_a_program:
            return None
        ambiguous = list(filter(cells.is_ambiguous, first_cells))
        return ambiguous[0] if 10 * len(ambiguous) > len(first_cells) else None

    @property
    def _is_from_a_program(self) -> bool:
        """Spreadsheets in the languages that group thousands by points use other separators."""
        return self.separator in (",", " ", "")

    def _read(self, text: Text) -> _Reading:
        spellings = text.spellings.tolist()
        if self.stated:
            return _Reading(_numbers(text, self.stated))
        if not all(map(cells.is_number_or_missing, spellings[:_SAMPLE_CELLS])):
            return _Reading(_numbers(text, None))
        ambiguous = next(filter(cells.is_ambiguous, spellings), None)
        own = {mark for mark in ".," if cells.prove(mark, spellings)}
        if ambiguous is None:
            return _Reading(_numbers(text, "," if "," in own else "."))
        if own:
            return _Reading(_numbers(text, own.pop()) if len(own) == 1 else None)
        return self._read_unproved(text, ambiguous)

    def _read_unproved(self, text: Text, cell: str) -> _Reading:
        """Read a column whose only marks are followed by three digits, as in ``cell``."""
        sign = "," if "," in cell else "."
        has_hundreds = any(map(cells.is_hundreds, text.spellings))  # as 950 beside 1.050
        if self.proved == sign:
            return _Reading(_numbers(text, sign), cell if has_hundreds else None)
        if self.proved:
            is_odd = sign == "." and self._is_from_a_program and not has_hundreds
            return _Reading(_numbers(text, self.proved), cell if is_odd else None)
        # Semicolons are used where commas are taken.
        if has_hundreds or (sign == "," and self.separator != ";"):
            return _Reading(None)
        return _Reading(_numbers(text, sign), self.guessed_cell(text.cells(slice(_SAMPLE_CELLS))))


def _numbers(text: Text, mark: str | None) -> Array | None:
    return Column.of_text(text, mark).numbers


def guessed_mark_warnings(file: ArrayFile, keys: Iterable[str]) -> Iterator[Note]:
    """Warn of the first of these columns whose numbers rest on a guess."""
    if not isinstance(file, Table):
        return
    for key in keys:
        if cell := file.columns[key].read_doubt():
            sentence = (
                f"{file.place(key)}: the sign in {cell!r} may be a decimal mark or separate "
                f"thousands, and had to be guessed. {DECIMAL_ADVICE}"
            )
            yield Note("guessed_decimal_mark", sentence, file=str(file.path), column=key, cell=cell)
            return
