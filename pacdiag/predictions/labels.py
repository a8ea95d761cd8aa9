"""Labels, votes and ``classes=`` become class indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacdiag._errors import InputError, at_row
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.predictions.arrays import as_array
from pacdiag.predictions.limits import check_limit

_INDEX_LIMIT = 2**31 - 1  # indices are kept as int32
_IGNORE = "To leave out such examples, pass ignore_label={0} (--ignore-label={0})."


@dataclass(frozen=True)
class Classes:
    """The number of classes, if known, and their names or label values, if given."""

    size: int | None = None
    values: tuple[Any, ...] | None = None


def read_classes(classes: Any) -> Classes:
    if classes is None:
        return Classes()
    array = as_array(classes, "classes")
    if array.ndim == 0 and array.dtype.kind in "iu" and array >= 2:
        check_limit("classes", int(array), "classes")
        return Classes(int(array))
    if array.ndim != 1 or len(array) < 2:
        raise InputError(
            f"classes must be the number of classes, at least 2, or a list of their names; "
            f"got {classes!r:.80}."
        )
    values = tuple(array.tolist())
    if len(set(values)) < len(values):
        twice = next(value for value in values if values.count(value) > 1)
        raise InputError(f"classes lists {twice!r} twice. Give each class once, in column order.")
    return Classes(len(values), values)


def _one_hot(array: Array) -> Array:
    return np.asarray(((array == 1).sum(axis=1) == 1) & ((array != 0).sum(axis=1) == 1))


def simplest_labels(array: Array) -> Array:
    """Turn a column or one-hot rows into a vector; leave tokens and multi-label rows alone."""
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim == 2 and array.size and array.dtype.kind != "U" and _one_hot(array).all():
        return np.asarray(array.argmax(axis=1))
    return array


def read_labels(labels: Any, what: str = "labels") -> Array:
    """Return one label an example, from a vector, a column or one-hot rows."""
    array = simplest_labels(as_array(labels, what))
    if array.size == 0:
        raise InputError(f"{what} is empty.")
    if array.ndim == 2 and array.dtype.kind != "U":
        raise InputError(
            f"{what} has shape {array.shape}, and row {_one_hot(array).argmin()} is not one-hot. "
            "For multi-label data, each member needs that shape too, and the labels must be 0 or "
            "1; for tokens, that shape and a class axis. Diagnose several regression targets one "
            "at a time."
        )
    if array.ndim != 1:
        raise InputError(f"{what} has shape {array.shape}; it needs one entry an example.")
    return array


def class_indices(values: Array, classes: Classes, what: str) -> Array:
    """Map labels or votes to int32 class indices.

    Text is looked up in the class names. Numbers are looked up too where the classes were
    listed as numbers, as in ``classes=[-1, 1]``; otherwise they are indices already.
    """
    is_text = values.dtype.kind == "U"
    if classes.values is not None and (is_text or not isinstance(classes.values[0], str)):
        known = np.array(classes.values, dtype=str if is_text else None)
        order = np.argsort(known)
        found = order[np.searchsorted(known[order], values).clip(max=len(known) - 1)]
        _refuse(
            known[found] != values, values, what, f"is not in classes ({some(classes.values)})."
        )
        return np.asarray(found, dtype=np.int32)
    if is_text:
        raise InputError(
            f"{what}: found text, such as {values[0].item()!r}. Give the class names in column "
            "order with classes=[...] (--classes)."
        )

    if values.dtype.kind == "f":
        _refuse(~np.isfinite(values), values, what, "is not a class. " + _IGNORE.format("nan"))
        hint = "is not a whole number. For regression, pass means= (--kind means)."
        _refuse(values != np.floor(values), values, what, hint)
    size = classes.size or _INDEX_LIMIT
    lowest, highest = int(values.min()), int(values.max())
    if lowest < 0 or highest >= size:
        span = f"0 to {size - 1}" if classes.size else "0 and up"
        hint = (
            f"If the classes count from 1, list them: classes=[1, ..., {size}] "
            f"(--classes 1,...,{size})."
            if (lowest, highest) == (1, size)
            else _IGNORE.format(lowest if lowest < 0 else highest)
            + " If it is a class, list the label values with classes=[...] (--classes)."
        )
        wide = values.astype(np.float64)
        _refuse((wide < 0) | (wide >= size), values, what, f"is out of range ({span}). {hint}")
    return values.astype(np.int32)


def _refuse(bad: Array, values: Array, what: str, problem: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise at_row(what, row, f"{values[row].item()!r} {problem}", code="bad_label")
