"""``pandas.read_csv`` splits delimited text into columns, and reads the plain numbers."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pacdiag._types import Array
from pacdiag.files.formats.column import Text
from pacdiag.files.formats.dialect import Dialect
from pacdiag.predictions.values import are_whole

_SCAN_CHARACTERS = 1 << 17
_INTEGER_LIMIT = 2.0**63


class _Stream(io.TextIOBase):
    """A header, and then a text from ``start`` on. ``io.StringIO`` would make a fourfold copy."""

    def __init__(self, header: str, text: str, start: int) -> None:
        self._header, self._text, self._position = header, text, start

    def read(self, size: int | None = -1, /) -> str:
        header, start = self._header, self._position
        end = len(self._text) if size is None or size < 0 else start + size
        self._header, self._position = "", end
        return header + self._text[start:end]


@dataclass(frozen=True)
class Splitter:
    """The rows of a text from the character ``start`` on. They have at most ``width`` cells."""

    text: str
    start: int
    dialect: Dialect
    mark: str
    width: int
    drops_surplus: bool = False

    def dropping_surplus(self) -> "Splitter":
        """Return a splitter that cuts rows off at the width, where this one raises an error."""
        return replace(self, drops_surplus=True)

    def columns(self) -> list[Array | Text]:
        """Return each column as numbers if its cells are plain ones or empty, or else as text."""
        from pandas.api.types import infer_dtype

        frame = self._read_csv(usecols=range(self.width) if self.drops_surplus else None)
        columns: dict[int, Array | Text] = {}
        for j, series in frame.items():
            if series.dtype in (np.int64, np.float64, bool):
                if not _are_rounded_integers(numbers := series.to_numpy()):
                    columns[j] = numbers
            elif infer_dtype(series) == "string":
                columns[j] = _to_text(series)
        # The rest are very long integers, or text among numbers or booleans.
        columns |= self.texts([j for j in range(self.width) if j not in columns])
        return [columns[j] for j in range(self.width)]

    def texts(self, positions: Sequence[int]) -> dict[int, Text]:
        """Split the text again, and return these columns as they are spelled."""
        if not positions:
            return {}
        frame = self._read_csv(usecols=positions, dtype=object)
        return {j: _to_text(series) for j, series in frame.items()}

    def spelling(self, position: int, numbers: Array) -> Text | None:
        """Return how a column of numbers is spelled, or None if that is as Python prints them."""
        if numbers.dtype.kind == "i" and numbers.min() >= 0:
            may_be_padded = self._pads_any_cell if position else self._pads_first_cell
            if not may_be_padded:
                return None
        return self.texts([position])[position]

    @cached_property
    def _pads_first_cell(self) -> bool:
        return _has_padded_number(self.text, None)

    @cached_property
    def _pads_any_cell(self) -> bool:
        return _has_padded_number(self.text, self.dialect.separator)

    def _read_csv(self, **options: Any) -> Any:
        import pandas as pd

        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
            # By default, these versions get last digits wrong, and cut off a row that is too long
            # if it starts one of their chunks.
            options |= {"float_precision": "round_trip", "low_memory": False}
        header = self.dialect.separator.join(map(str, range(self.width))) + "\n"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such columns are read again
            return pd.read_csv(
                _Stream(header, self.text, self.start),
                sep=self.dialect.separator,
                header=0,
                names=range(self.width),
                decimal=self.mark,
                quoting=self.dialect.quoting,
                index_col=False,
                skipinitialspace=True,
                keep_default_na=False,  # "NA" and "None" may be names
                na_values=[""],
                **options,
            )


def _has_padded_number(text: str, separator: str | None) -> bool:
    """Say whether a cell may start as 007 or +7 does. This is far quicker than a second split.

    Without a separator, it is sure to find only those that start a line.
    """
    for start in range(0, len(text), _SCAN_CHARACTERS):
        part = (text[start - 1] if start else "\n") + text[start : start + _SCAN_CHARACTERS + 1]
        chunk = np.frombuffer(part.encode(), np.uint8)
        # Line breaks, tabs and spaces all come before the quote in ASCII.
        precedes_cell = chunk[:-2] <= ord('"')
        if separator:
            precedes_cell |= chunk[:-2] == ord(separator)
        before = np.flatnonzero(precedes_cell)
        first, second = chunk[1:].take(before), chunk[2:].take(before)
        is_padding = (first == ord("0")) | (first == ord("+"))
        if (is_padding & (second >= ord("0")) & (second <= ord("9"))).any():
            return True
    return False


def _are_rounded_integers(numbers: Array) -> bool:
    """Say whether pandas may have made floats of ids that are too long for integers."""
    if numbers.dtype.kind != "f" or not are_whole(numbers[:100]):
        return False
    return bool((abs(numbers[np.isfinite(numbers)]) >= _INTEGER_LIMIT).any())


def _to_text(series: Any) -> Text:
    codes, distinct = series.factorize()
    spellings = distinct.to_numpy(object)
    if (is_empty := codes < 0).any():
        codes = np.where(is_empty, len(spellings), codes)
        spellings = np.append(spellings, "")
    return Text(spellings, codes).tidied()
