"""Labels, votes and ``classes=`` become class indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacdiag._errors import InputError, at_row
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.predictions.arrays import as_array, first_repeated
from pacdiag.predictions.limits import check_limit

_INDEX_LIMIT = 2**31 - 1  # indices are kept as int32
_MOST_LISTED = 12
_USUALLY_IGNORED = {-100, 255}
_LIST = "If it is a class, list all the classes in column order with classes= (--classes)."
_IGNORE = "To leave out such examples, pass ignore_label={0} (--ignore-label={0})."


@dataclass(frozen=True)
class Classes:
    """The number of classes, if known, and their names or label values, if given."""

    size: int | None = None
    values: tuple[Any, ...] | None = None


def read_classes(classes: Any) -> Classes:
    """Validate ``classes=``: None, the number of classes, or a list of their names."""
    if classes is None:
        return Classes()
    array = as_array(classes, "classes")
    if array.ndim == 0 and array.dtype.kind in "iu" and array >= 2:
        check_limit("classes", int(array), "classes")
        return Classes(int(array))
    if array.ndim != 1 or len(array) < 2:
        raise InputError(
            f"classes must be the number of classes, at least 2, or a list of their names; "
            f"got {classes!r:.80}.",
            code="bad_option",
            option="classes",
        )
    values = tuple(array.tolist())
    if len(set(values)) < len(values):
        twice = first_repeated(values)
        raise InputError(
            f"classes lists {twice!r} twice. Give each class once, in column order.",
            code="repeated_class",
            value=twice,
        )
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
    """Return one label per example, from a vector, a column or one-hot rows."""
    array = simplest_labels(as_array(labels, what))
    if array.size == 0:
        raise InputError(f"{what} is empty.", code="empty_input", option=what)
    if array.ndim == 2 and array.dtype.kind != "U":
        row = int(_one_hot(array).argmin())
        raise InputError(
            f"{what} has shape {array.shape}, and row {row} is not one-hot. "
            "For multi-label data, each member needs that shape too, and the labels must be 0 or "
            "1; for tokens, that shape and a class axis. Diagnose several regression targets one "
            "at a time.",
            code="not_one_hot",
            row=row,
        )
    if array.ndim != 1:
        raise InputError(
            f"{what} has shape {array.shape}; it needs one entry per example.",
            code="bad_shape",
            option=what,
        )
    return array


def class_indices(
    values: Array, classes: Classes, what: str, *, member: str | None = None
) -> Array:
    """Map labels, or the votes of a ``member``, to int32 class indices.

    Text is looked up in the class names. Numbers are looked up too where the classes were
    listed as numbers, as in ``classes=[-1, 1]``; otherwise they are indices already.
    """

    def refuse_any(bad: Array, fault: str, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            value = values[row].item()
            problem = f"{value!r} {problem}"
            raise at_row(
                what, row, problem, code="bad_label", member=member, fault=fault, value=value
            )

    is_text = values.dtype.kind == "U"
    if classes.values is not None and (is_text or not isinstance(classes.values[0], str)):
        known = np.array(classes.values, dtype=str if is_text else None)
        order = np.argsort(known)
        indices = order[np.searchsorted(known[order], values).clip(max=len(known) - 1)]
        problem = f"is not in classes ({some(classes.values)}). {_LIST}"
        if member is None:
            problem += " " + _IGNORE.format("LABEL")
        refuse_any(known[indices] != values, "not_listed", problem)
        return np.asarray(indices, dtype=np.int32)
    if is_text:
        raise InputError(
            f"{what}: found text, such as {values[0].item()!r}. Give the class names in column "
            "order with classes=[...] (--classes).",
            code="needs_class_names",
            member=member,
        )

    if values.dtype.kind == "f":
        refuse_any(~np.isfinite(values), "not_finite", "is not a class. " + _IGNORE.format("nan"))
        problem = "is not a whole number. For regression, pass means= (--kind means)."
        refuse_any(values != np.floor(values), "not_whole", problem)
    size = classes.size or _INDEX_LIMIT
    lowest, highest = int(values.min()), int(values.max())
    if lowest < 0 or highest >= size:
        span = f"0 to {size - 1}" if classes.size else "0 and up"
        problem = f"is out of range ({span}). {_range_hint(values, size)}"
        wide = values.astype(np.float64)
        refuse_any((wide < 0) | (wide >= size), "out_of_range", problem)
    return values.astype(np.int32)


def _range_hint(values: Array, size: int) -> str:
    seen = list(map(int, np.unique(values)))
    lowest, highest = seen[0], seen[-1]
    if (lowest, highest) == (1, size):
        listed = list(range(1, size + 1)) if size <= _MOST_LISTED else range(1, size + 1)
        return f"If the classes count from 1, list them: classes={listed} (--classes 1,...,{size})."
    ignore = _IGNORE.format(lowest if lowest < 0 else highest)
    # With one value for each class, as -1 and 1, leaving one out would lose a class.
    if len(seen) == size <= _MOST_LISTED and not {lowest, highest} & _USUALLY_IGNORED:
        flag = f"--classes={','.join(map(str, seen))}"
        return f"If the labels are the classes, pass classes={seen} ({flag}). {ignore}"
    return f"{ignore} If it is a class, list the label values with classes=[...] (--classes)."
