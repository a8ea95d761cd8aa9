"""``Column``: cells that keep their spelling, and become numbers only for a role that needs them.

The labels "01" and "1", or the groups "1.1" and "1.10", differ as text and are equal as numbers.
Only a column's role says which is meant, so a column offers both.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pacdiag._types import Array, read_only
from pacdiag.files.formats import cells
from pacdiag.predictions.arrays import as_string
from pacdiag.predictions.values import are_whole

_SAMPLE_CELLS = 200
_MARK_CELLS = 1000
#: As programs print one, from an integer, from a float or through numpy.savetxt.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0)?|-?[0-9]\.[0-9]{18}e\+[0-9]+")


class Text(NamedTuple):
    """Each different spelling once, in an array of objects, and which of them each cell has.

    A NumPy array of text would give every cell the room of the longest.
    """

    spellings: Array
    codes: Array

    @classmethod
    def of(cls, written: Iterable[str]) -> "Text":
        index: dict[str, int] = {}
        codes = np.fromiter((index.setdefault(cell, len(index)) for cell in written), np.intp)
        return cls(np.fromiter(index, object), codes).tidied()

    def tidied(self) -> "Text":
        """Strip the spellings and compose their accents, which may make some of them equal."""
        written = self.spellings.tolist()
        joined = "".join(written)
        # One quick look at them all. In ASCII, no kind of space comes after the plain one.
        if joined.isascii() and (np.frombuffer(joined.encode(), np.uint8) > ord(" ")).all():
            return self
        tidy = [cells.composed(cell.strip()) for cell in written]
        return self if tidy == written else self.respelled(tidy)

    def respelled(self, spellings: Iterable[str]) -> "Text":
        """Replace each spelling. Those that become equal are merged."""
        merged = Text.of(spellings)
        return Text(merged.spellings, merged.codes[self.codes])

    def take(self, rows: Array) -> "Text":
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        return Text(self.spellings[kept], codes)

    def cells(self, rows: slice = slice(None)) -> list[str]:
        return list(self.spellings[self.codes[rows]])

    def where(self, test: Callable[[str], bool]) -> Array:
        """Say for each cell whether it passes a test."""
        return np.asarray(np.fromiter(map(test, self.spellings), bool)[self.codes])

    def equal_to(self, cell: str) -> Array:
        return np.asarray((self.spellings == cell)[self.codes])

    def to_objects(self) -> Array:
        return np.asarray(self.spellings[self.codes])

    def to_array(self) -> Array:
        """Return a NumPy array of text, for cells that are known to be short."""
        return np.asarray(self.spellings.astype(str)[self.codes])


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table. Its numbers and its text are each made on first use.

    Attributes
    ----------
    read_numbers : callable
        Returns the numbers or booleans, or None if some cell is neither.
    read_text : callable
        Returns the text, or None if the cells are numbers, spelled as Python prints them.
    is_written : bool
        Whether the source held text, as a CSV file does, and did not say that these are numbers.
    is_list_entry : bool
        Whether the cells come from one position of a list, whose number names no class.
    read_doubt : callable
        Returns a cell such as ``1.050`` if its sign had to be guessed, or else None.
    """

    n_rows: int
    read_numbers: Callable[[], Array | None]
    read_text: Callable[[], Text | None]
    is_written: bool = True
    is_list_entry: bool = False
    read_doubt: Callable[[], str | None] = lambda: None

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Column":
        return cls(len(numbers), lambda: numbers, lambda: None, is_written=False)

    @classmethod
    def of_text(cls, text: Text, mark: str | None) -> "Column":
        """``mark`` is the decimal mark, if it is known."""

        def read_numbers() -> Array | None:
            numbers = cells.to_numbers(text.spellings, mark)
            return None if numbers is None else numbers[text.codes]

        return cls(len(text.codes), read_numbers, lambda: text)

    @classmethod
    def of_names(cls, text: Text) -> "Column":
        """Return a column that stays text, even if its cells look like numbers."""
        return cls(len(text.codes), lambda: None, lambda: text)

    @classmethod
    def of_array(cls, array: Array) -> "Column":
        if array.dtype.kind in "biuf":
            return cls.of_numbers(array)
        return cls.of_text(Text.of(map(as_string, array.tolist())), None)

    @cached_property
    def numbers(self) -> Array | None:
        """The cells as integers, floats (NaN where missing) or booleans; None if they are text."""
        numbers = self.read_numbers()
        return None if numbers is None else read_only(numbers)

    @cached_property
    def _spelling(self) -> Text | None:
        return self.read_text()

    @cached_property
    def text(self) -> Text:
        """The cells as they were spelled."""
        if self._spelling is not None:
            return self._spelling
        distinct, codes = np.unique(self.values, return_inverse=True)
        return Text(np.fromiter(map(str, distinct.tolist()), object), codes)

    @cached_property
    def values(self) -> Array:
        """The numbers if all the cells are numbers, or else the strings, as objects."""
        return read_only(self.text.to_objects()) if self.numbers is None else self.numbers

    @property
    def is_text(self) -> bool:
        return self.numbers is None

    @cached_property
    def has_fractions(self) -> bool:
        if self.numbers is None:
            return False
        return not (are_whole(self.numbers[:_SAMPLE_CELLS]) and are_whole(self.numbers))

    @cached_property
    def n_distinct(self) -> int:
        if self.numbers is None:
            return len(self.text.spellings)
        ordered = np.sort(self.numbers)
        n_missing = int(np.count_nonzero(np.isnan(ordered)))  # NaN counts once
        return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1])) - max(n_missing - 1, 0)

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether the column is meant to hold numbers, whatever its faults."""
        if self.numbers is not None:
            return not (np.isnan(self.numbers[0]) and np.isnan(self.numbers).all())
        sample = self.text.cells(slice(None, None, max(1, self.n_rows // _SAMPLE_CELLS)))
        n_fractions = sum(cells.decimal_mark([cell]) is not None for cell in sample)
        return cells.mostly_numbers(sample) or 10 * n_fractions > len(sample)

    @cached_property
    def merges_spellings(self) -> bool:
        """Whether cells that differ as names are equal as numbers, as "01" and "1" are."""
        if self.numbers is None or self.numbers.dtype == bool or self.n_distinct == self.n_rows:
            return False
        if self._spelling is None:
            return False
        # A whole number is written as 1 or as 1.0, depending on the column that it passed through.
        names = {
            "" if cells.is_missing(cell) else cell.removesuffix(".0")
            for cell in self._spelling.spellings
        }
        return len(names) > self.n_distinct

    @cached_property
    def has_own_spelling(self) -> bool:
        """Whether some cell is text that a whole number would not print as, such as 01 or 1e3."""
        if self.numbers is None or self.numbers.dtype == bool or not self.is_written:
            return False
        return self._spelling is not None and not all(
            _WHOLE_NUMBER.fullmatch(cell) or cells.is_missing(cell)
            for cell in self._spelling.spellings
        )

    def as_names(self) -> "Column":
        """Return the column in the role of names: as numbers only if those print the same."""
        return self.as_text() if self.has_own_spelling else self.as_ids()

    def as_ids(self) -> "Column":
        """Return the column in the role of ids: as numbers, unless that would merge two ids."""
        return self.as_text() if self.merges_spellings else self

    def as_text(self) -> "Column":
        """Return the column in a role in which even numerals are names."""
        if self.numbers is None:
            return self
        spellings = self.text.spellings
        names = ("" if cells.is_missing(cell) else cell for cell in spellings)
        return Column.of_names(self.text.respelled(names))

    def as_spelled(self) -> Array:
        """Return values that print as the cells were written: numbers, or strings as objects."""
        return self.values if self._spelling is None else self._spelling.to_objects()

    def to_array(self) -> Array:
        """Return the numbers or else a NumPy array of text, as `Predictions` takes them."""
        return self.text.to_array() if self.numbers is None else self.numbers

    def take(self, rows: Array) -> "Column":
        """Return some rows, with the type of the whole column."""
        return replace(
            self,
            n_rows=len(rows),
            read_numbers=lambda: None if self.numbers is None else self.numbers[rows],
            read_text=lambda: None if self._spelling is None else self._spelling.take(rows),
        )

    def take_alone(self, rows: Array) -> "Column":
        """Return some rows, with the type that they would have had without the others."""
        taken = self.take(rows)
        return replace(taken, read_numbers=lambda: self._numbers_alone(taken))

    def _numbers_alone(self, taken: "Column") -> Array | None:
        if self.numbers is None:
            mark = cells.decimal_mark(taken.text.cells(slice(_MARK_CELLS)))
            numbers = Column.of_text(taken.text, mark).numbers
            are_unproved = numbers is not None and numbers.dtype.kind == "f" and mark is None
            return None if are_unproved else numbers
        numbers = taken.values
        had_gaps = numbers.dtype.kind == "f" and np.isnan(self.numbers).any()
        if had_gaps and (abs(numbers) < np.iinfo(np.int32).max).all() and are_whole(numbers):
            return numbers.astype(np.int64)
        return numbers


def list_columns(name: str, text: Text) -> list[tuple[str, Column]]:
    """Spread the cells ``[0.1, 0.9]`` or ``[0.1 0.9]``, in which pandas writes lists of scores."""
    if not all(cell[:1] + cell[-1:] in ("[]", "") for cell in text.spellings):
        return []
    lists = [cells.list_entries(cell) for cell in text.spellings]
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
