"""The names that pandas, Polars, Arrow and xarray give to rows, columns and dimensions.

Such objects are read by position, so their names must not contradict the positions.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pacdiag._errors import InputError


class _Axis(NamedTuple):
    """The entries of one axis, and the call that puts them in order."""

    entries: Any
    remedy: str


def is_polars(value: object) -> bool:
    """Recognise a DataFrame or a LazyFrame."""
    return hasattr(type(value), "with_columns")


def is_arrow(value: object) -> bool:
    """Recognise a Table or a RecordBatch."""
    return hasattr(type(value), "column_names") and hasattr(type(value), "schema")


def _is_xarray(value: object) -> bool:
    return all(hasattr(type(value), name) for name in ("dims", "indexes", "ndim"))


def collected(value: Any) -> Any:
    """Run the query of a LazyFrame. Anything else comes back as it is."""
    return value.lazy().collect() if is_polars(value) else value


def column_names(value: Any) -> list[str] | None:
    """Return the columns of a Polars frame or an Arrow table."""
    if is_polars(value):
        return list(value.collect_schema())
    return list(value.column_names) if is_arrow(value) else None


def names_along(value: Any, axis: int) -> list[str] | None:
    """Return the names of a frame's rows or columns, if they are all text."""
    if hasattr(value, "iloc"):
        heads = list(value.axes[axis])
        return heads if all(isinstance(head, str) for head in heads) else None
    return column_names(value) if axis in (1, -1) else None


def check_one_order(members: Any, other: Any, name: str = "the labels") -> None:
    """Refuse objects that name the same rows, columns or dimensions in different orders."""
    first_with: dict[str, tuple[str, Any]] = {}
    for what, part in {**_described(members), name: other}.items():
        for axis, (entries, remedy) in _axes(part).items():
            first, first_entries = first_with.setdefault(axis, (what, entries))
            if _are_reordered(entries, first_entries):
                raise InputError(
                    f"The {axis} of {what} and of {first} have the same entries in different "
                    f"orders. Put them in one order, as with {remedy}, or pass NumPy arrays if "
                    "the positions are right.",
                    code="pandas_order",
                    axis=axis,
                    subject=what,
                )


def check_class_order(members: Any, classes: Sequence[Any] | None) -> None:
    """Refuse members whose last axis names the listed classes in another order."""
    if not classes or not all(isinstance(name, str) for name in classes):
        return
    for what, part in _described(members).items():
        axis = f"coordinates {part.dims[-1]!r}" if _is_xarray(part) and part.dims else "columns"
        if (named := _axes(part).get(axis)) and _are_reordered(named.entries, list(classes)):
            raise InputError(
                f"The {axis} of {what} and classes have the same entries in different orders. "
                f"List the classes in column order: classes={list(named.entries)!r:.200}.",
                code="pandas_order",
                axis=axis,
                subject=what,
            )


def check_member_dimension(stack: Any, labels: Any, member_axis: int) -> None:
    """Refuse to take for members the dimension along which xarray's labels lie."""
    if not (_is_xarray(stack) and _is_xarray(labels) and member_axis in range(stack.ndim)):
        return
    dimension = stack.dims[member_axis]
    others = [axis for axis, name in enumerate(stack.dims) if name not in labels.dims]
    # Unnamed dimensions are called dim_0, dim_1, ... in every array.
    if dimension in labels.dims and others and not str(dimension).startswith("dim_"):
        raise InputError(
            f"The members would lie along {dimension!r}, as the labels do. If they lie along "
            f"{stack.dims[others[0]]!r}, pass member_axis={others[0]}.",
            code="bad_shape",
            option="member_axis",
        )


def _described(members: Any) -> dict[str, Any]:
    if isinstance(members, Mapping):
        return {f"member {str(name)!r}": part for name, part in members.items()}
    if isinstance(members, list | tuple):
        return {f"member {m}": part for m, part in enumerate(members)}
    return {"the predictions": members}


def _axes(value: Any) -> dict[str, _Axis]:
    """Return the named axes, by what messages call them."""
    if hasattr(value, "iloc"):
        remedies = {"index": ".sort_index()", "columns": ".sort_index(axis=1)"}
        held = [axis for axis in remedies if hasattr(value, axis)]
        return {axis: _Axis(getattr(value, axis), remedies[axis]) for axis in held}
    if _is_xarray(value):
        axes = {"dimensions": _Axis(value.dims, ".transpose(...)")}
        for name, index in value.indexes.items():
            axes[f"coordinates {name!r}"] = _Axis(index, f".sortby({name!r})")
        return axes
    names = column_names(value)
    return {} if names is None else {"columns": _Axis(names, ".select(names)")}


def _are_reordered(entries: Any, others: Any) -> bool:
    if hasattr(entries, "equals") and entries.equals(others):  # quick, for a long index
        return False
    return list(entries) != list(others) and set(entries) == set(others)
