"""Lists of scores that name their own classes, as prediction services and pipelines write them.

Such a list is often sorted by score, so a position in it says nothing about the class. It becomes
a dict by class, if every row names the same classes.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise, permutations
from numbers import Integral
from typing import Any

import numpy as np

from pacdiag.files.formats import usual_names


def by_class(fields: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Return the fields, with a dict in each cell whose scores came with their classes."""
    fields = [(name, _of_records(values) or values) for name, values in fields]
    lists = [field for field in fields if len(field[1]) and _is_list(field[1][0])]
    for (names_key, names), (scores_key, scores) in permutations(lists, 2):
        if _name_the_scores(names_key, names, scores):
            cells = _as_dicts(names, scores, "")
            rest = [field for field in fields if field[0] != names_key]
            return [(key, cells if key == scores_key else values) for key, values in rest]
    return fields


def _of_records(values: Any) -> list[dict[str, Any]] | None:
    """Read cells such as ``[{"label": "cat", "score": 0.9}, {"label": "dog", "score": 0.1}]``."""
    if not len(values) or not _is_list(values[0]) or not isinstance(values[0][0], Mapping):
        return None
    keys = values[0][0].keys()
    are_alike = all(
        _is_list(cell) and all(isinstance(one, Mapping) and one.keys() == keys for one in cell)
        for cell in values
    )
    if len(keys) != 2 or not are_alike:
        return None
    for name_key, score_key in permutations(keys):
        names = [[record[name_key] for record in cell] for cell in values]
        scores = [[record[score_key] for record in cell] for cell in values]
        if _are_same_classes(names) and _are_scores(scores, len(names[0])):
            return _as_dicts(names, scores, f"_{score_key}")
    return None


def _name_the_scores(key: str, names: Any, scores: Any) -> bool:
    """Say whether one list in each row holds the classes of another."""
    if not (_are_same_classes(names) and _are_scores(scores, len(names[0]))):
        return False
    if usual_names.is_label(key) and set(names[0]) == {0, 1}:  # one-hot labels
        return False
    if any(list(cell) != list(names[0]) for cell in names):
        # A ranking may also stand beside scores that are in the order of the classes.
        return all(left >= right for cell in scores for left, right in pairwise(cell))
    # Where the order is fixed, numbered labels may count in it. Only numbers contradict them.
    are_numerals = all(re.fullmatch(r"-?[0-9]+", str(name)) for name in names[0])
    return are_numerals and key.lower().endswith(usual_names.CLASSES)


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray) and len(cell) > 1


def _is_name(name: Any) -> bool:
    return isinstance(name, str | Integral) or (isinstance(name, float) and name.is_integer())


def _are_same_classes(cells: Any) -> bool:
    if not all(_is_list(cell) and all(map(_is_name, cell)) for cell in cells):
        return False
    classes = set(cells[0])
    return all(len(cell) == len(classes) and set(cell) == classes for cell in cells)


def _are_scores(cells: Any, size: int) -> bool:
    if not all(_is_list(cell) and len(cell) == size for cell in cells):
        return False
    scores = [score for cell in cells for score in cell]
    are_numbers = all(isinstance(score, int | float | np.floating) for score in scores)
    return are_numbers and any(score % 1 for score in scores)


def _as_dicts(names: Any, scores: Any, ending: str) -> list[dict[str, Any]]:
    """Order the classes by name if the rows differ, since the first row's order is by chance."""
    order = list(names[0])
    if any(list(cell) != order for cell in names):
        order.sort(key=usual_names.natural)
    rows = (dict(zip(*pair, strict=True)) for pair in zip(names, scores, strict=True))
    return [{f"{name}{ending}": row[name] for name in order} for row in rows]
