"""What varies between the names of columns, once the text that they share is taken away.

``LABEL_7``, ``target_7_probability`` and ``c7_xgb`` need no list of known spellings: beside their
neighbours, each is one template with a number in it.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

_WORD = re.compile(r"[0-9]+|[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![^\W\d_A-Z])")
_SEPARATORS = " _.-:/()[]"


class Grid(NamedTuple):
    """Columns whose names pair each of some ``members`` with each of some ``classes``."""

    members: tuple[str, ...]
    classes: tuple[str, ...]
    keys: tuple[tuple[str, ...], ...]

    def transposed(self) -> "Grid":
        return Grid(self.classes, self.members, tuple(zip(*self.keys, strict=True)))


@lru_cache(maxsize=1 << 17)  # more than a table has columns
def words_of(name: str) -> tuple[str, ...]:
    """Return a name's words and numbers in lower case: ``probClass2`` has three."""
    return tuple(word.casefold() for word in _WORD.findall(name))


def _cuts(name: str) -> set[int]:
    """Return the positions at which a name can be cut without splitting a word or a number."""
    return {0, len(name), *(edge for word in _WORD.finditer(name) for edge in word.span())}


def _shared_start(names: Sequence[str]) -> int:
    first, last = min(names), max(names)  # all the others lie between them
    return next((j for j, letter in enumerate(first) if letter != last[j]), len(first))


def shared_ends(names: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return the lengths of the starts, and of the ends, that all names have, from 0 up."""
    longest_start = _shared_start(names)
    longest_end = _shared_start([name[::-1] for name in names])
    starts, ends = set(range(longest_start + 1)), set(range(longest_end + 1))
    for name in names:
        cuts = _cuts(name)
        starts &= cuts | {cut - 1 for cut in cuts if name[cut - 1 : cut] == "-"}  # LABEL_-1
        ends &= {len(name) - cut for cut in cuts}
    return sorted(starts), sorted(ends)


def trimmings(names: Sequence[str], *, within_words: bool = False) -> Iterator[list[str]]:
    """Yield the names without more and more of their shared text. The last is what varies."""
    starts, ends = shared_ends(names)
    for start, end in product(range(_shared_start(names) + 1) if within_words else starts, ends):
        trimmed = [name[start : len(name) - end] for name in names]
        if all(trimmed):
            yield trimmed


def varying_parts(names: Sequence[str]) -> list[str]:
    """Return what tells the names apart: ``c0_xgb, c1_xgb`` give ``0, 1``."""
    *_, shortest = trimmings(names)
    return shortest


def numbers_in(names: Sequence[str]) -> list[int] | None:
    """Return the number in each name, if the names differ in nothing else."""
    parts = varying_parts(names)
    if not all(re.fullmatch(r"-?[0-9]{1,15}", part) for part in parts):
        return None
    numbers = list(map(int, parts))
    return numbers if len(set(numbers)) == len(names) else None


def as_template(names: Sequence[str], field: str) -> str:
    """Return the ``key=`` that matches these names, such as ``c{class}_xgb``."""
    shortest = min(map(len, names))
    start, end = max(
        (pair for pair in product(*shared_ends(names)) if sum(pair) < shortest), key=sum
    )
    return f"{names[0][:start]}{{{field}}}{names[0][len(names[0]) - end :]}"


def by_template(names: Sequence[str], spellings: Collection[tuple[str, ...]]) -> list[list[str]]:
    """Group the names that differ only in one number, or in one of these runs of words."""
    sizes = {1, *map(len, spellings)}
    groups: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for name in names:
        words = words_of(name)
        for start, size in product(range(len(words)), sizes):
            run = words[start : start + size]
            if len(run) == size and (run in spellings or (size == 1 and run[0].isdecimal())):
                groups.setdefault((words[:start], words[start + size :]), []).append(name)
    distinct = dict.fromkeys(tuple(group) for group in groups.values() if len(group) > 1)
    return list(map(list, distinct))


def find_grid(names: Sequence[str], keys: Sequence[str]) -> Grid | None:
    """Return the keys as a grid, if their names pair every start with every end.

    The starts are taken for the members. Only the labels and the values can say that they are.
    """
    key_of = dict(zip(names, keys, strict=True))
    longest = max(names, key=len)  # no other member's name starts with this one's
    # A cut after a separator comes first, so that `rf_p0` is of the member `rf`.
    cuts = sorted(_cuts(longest) - {0}, key=lambda cut: (longest[cut - 1].isalnum(), -cut))
    for cut in cuts:
        start, end = longest[:cut], longest[cut:]
        ends = [name[cut:] for name in names if name.startswith(start) and cut in _cuts(name)]
        starts = [name.removesuffix(end) for name in names if name.endswith(end)]
        starts = [one for one in starts if all(one + other in key_of for other in ends)]
        if not (all(starts) and all(ends)):
            continue
        if min(len(starts), len(ends)) < 2 or len(starts) * len(ends) != len(names):
            continue
        if len({one + other for one, other in product(starts, ends)}) == len(names):
            return _grid(starts, ends, key_of)
    return None


def _grid(starts: Sequence[str], ends: Sequence[str], key_of: Mapping[str, str]) -> Grid:
    """Put both halves in the order in which the names first mention them."""
    halves = {start + end: (start, end) for start, end in product(starts, ends)}
    starts = list(dict.fromkeys(halves[name][0] for name in key_of))
    ends = list(dict.fromkeys(halves[name][1] for name in key_of))
    rows = tuple(tuple(key_of[start + end] for end in ends) for start in starts)
    return Grid(_without_separators(starts), _without_separators(ends), rows)


def _without_separators(parts: Sequence[str]) -> tuple[str, ...]:
    stripped = tuple(part.strip(_SEPARATORS) for part in parts)
    return stripped if all(stripped) and len(set(stripped)) == len(parts) else tuple(parts)
