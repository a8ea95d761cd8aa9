"""Single cells of text: their numbers, however people write them, and their spellings."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np

from pacdiag._types import Array

_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"))
_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(
    r"[-+\u2212]?(([0-9][0-9.,'\u2019\xa0\u202f ]*|[.,][0-9]+)(e[-+]?[0-9]+)?\s?%?|inf(inity)?)",
    re.IGNORECASE,
)
_AMBIGUOUS = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_HUNDREDS = re.compile(r"[-+\u2212]?[1-9][0-9]{2}")
#: Numbers that only this decimal mark explains, unlike 1.234 and 1,234. They have the mark, or
#: the other sign twice. Four groups with points prove nothing, since they may be an IP address.
_DECIMAL = {
    mark: re.compile(
        rf"(?!{_AMBIGUOUS.pattern}$)[-+\u2212]?([0-9{other}'\u2019\xa0\u202f ]*[{mark}][0-9]+"
        rf"([eE][-+]?[0-9]+)?\s?%?|[1-9][0-9]{{0,2}}({groups})[{other}][0-9]{{3}})"
    )
    for mark, other, groups in ((".", ",", "(,[0-9]{2,3})+"), (",", ".", r"\.[0-9]{3}"))
}
#: Digits in groups of three or, as in India, of two before the last.
_GROUPED = {
    mark: re.compile(
        rf"[-+]?[1-9][0-9]{{0,2}}(([{other}'\u2019\s][0-9]{{3}})*|([{other}][0-9]{{2}})+)"
        rf"[{other}'\u2019\s][0-9]{{3}}([{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
#: NumPy 2 prints the entries of a list in this way.
_NUMPY_SCALAR = re.compile(r"\b(?:np|numpy)\.\w+\(([^()]*)\)")


def composed(text: str) -> str:
    """Spell accents in one way: macOS, for one, writes the letter and the accent apart."""
    return unicodedata.normalize("NFC", text)


def folded(name: object) -> str:
    """Drop the differences of case and spacing between two spellings of a name."""
    return _folded(str(name))


@lru_cache(maxsize=1 << 17)  # more than a table has columns
def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "_", composed(name).strip().casefold())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def mostly_numbers(cells: Iterable[str]) -> bool:
    are_numbers = [is_number(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(are_numbers) > len(are_numbers)


def is_number_or_missing(cell: str) -> bool:
    return is_number(cell) or is_missing(cell)


def is_ambiguous(cell: str) -> bool:
    """Recognise 1.234 and 1,234, whose sign may be a decimal mark or separate thousands."""
    return _AMBIGUOUS.fullmatch(cell) is not None


def is_hundreds(cell: str) -> bool:
    return _HUNDREDS.fullmatch(cell) is not None


def prove(mark: str, cells: Iterable[str]) -> bool:
    """Say whether some cell makes sense only with this decimal mark."""
    return any(map(_DECIMAL[mark].fullmatch, cells))


def decimal_mark(cells: Sequence[str]) -> str | None:
    """Return the decimal mark that most cells prove, if any do."""
    suspects = (cell for cell in cells if "," in cell or cell.count(".") > 1)
    n_commas = sum(1 for cell in suspects if _DECIMAL[","].fullmatch(cell))
    points = filter(_DECIMAL["."].fullmatch, cells)
    if not n_commas:
        return "." if any(points) else None
    return "," if n_commas > len(list(points)) else "."


def list_entries(cell: str) -> list[str]:
    """Split ``[0.1, 0.9]``, ``[0.1 0.9]`` or ``[np.float64(0.1), np.float64(0.9)]``."""
    inside = _NUMPY_SCALAR.sub(r"\1", cell[1:-1]) if "(" in cell else cell[1:-1]
    return inside.replace(",", " ").split()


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


def to_numbers(cells: Collection[str], mark: str | None = None) -> Array | None:
    """Return integers, floats (NaN where missing) or booleans if all cells are; or else None."""
    for convert in (int,) if mark == "," else (int, float):
        try:
            converted = np.fromiter(map(convert, cells), convert, len(cells))
        except OverflowError:  # long ids, which floats would merge
            return None
        except ValueError:
            continue
        return None if "_" in "".join(cells) else converted  # Python reads the id 1_0 as ten
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return np.array([_BOOLEANS[cell.lower()] for cell in cells])
    numbers = []
    for cell in cells:
        if (number := to_number(cell, mark)) is None:
            return None
        numbers.append(number)
    return np.array(numbers)
