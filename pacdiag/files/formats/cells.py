"""Cells of text become typed columns, however people write their numbers."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from pacdiag._types import Array

_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"))
_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(
    r"[-+\u2212]?(([0-9][0-9.,'\u2019\xa0\u202f ]*|[.,][0-9]+)(e[-+]?[0-9]+)?\s?%?|inf(inity)?)",
    re.IGNORECASE,
)
#: Numbers that only this decimal mark explains, unlike 1.234 and 1,234.
_DECIMAL = {
    mark: re.compile(
        rf"(?![-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$)[-+]?[0-9{other}]*[{mark}][0-9]+"
        r"([eE][-+]?[0-9]+)?\s?%?"
    )
    for mark, other in (".,", ",.")
}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}([{other}'\u2019\s][0-9]{{3}})+([{mark}][0-9]*)?")
    for mark, other in (".,", ",.")
}


def composed(text: str) -> str:
    """Spell accents in one way: macOS, for one, writes the letter and the accent apart."""
    return unicodedata.normalize("NFC", text)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def mostly_numbers(cells: Iterable[str]) -> bool:
    found = [is_number(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(found) > len(found)


def decimal_mark(cells: Sequence[str]) -> str | None:
    """Return the decimal mark that the cells prove, if any."""
    counts = {mark: sum(map(bool, map(own.fullmatch, cells))) for mark, own in _DECIMAL.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def to_number(cell: str, mark: str | None) -> float | None:
    """Read one cell; None if it is no number, or if its comma may mean two things."""
    if is_missing(cell):
        return math.nan
    if not is_number(cell):
        return None
    text = cell.replace("\u2212", "-").rstrip("% \xa0")
    if mark and _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^-+0-9{mark}]", "", text)
    try:
        value = float(text.replace(",", ".") if mark == "," else text)
    except ValueError:
        return None
    return value / 100 if cell.endswith("%") else value


def typed(cells: Sequence[str], mark: str | None = None) -> Array:
    """Return integers, floats (NaN where missing) or booleans if all cells are; or else text."""
    if "_" not in "".join(cells):  # Python would read the id 1_0 as ten
        for convert in (int,) if mark == "," else (int, float):
            try:
                return np.fromiter(map(convert, cells), convert, len(cells))
            except OverflowError:  # long ids, which floats would merge
                return np.array(cells, dtype=str)
            except ValueError:
                pass
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return np.array([_BOOLEANS[cell.lower()] for cell in cells])
    numbers = []
    for cell in cells:
        if (number := to_number(cell, mark)) is None:
            return np.array([composed(cell) for cell in cells], dtype=str)
        numbers.append(number)
    return np.array(numbers)
