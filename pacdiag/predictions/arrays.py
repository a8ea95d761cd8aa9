"""NumPy views of whatever a framework hands over, without importing the framework."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from pacdiag._errors import InputError, check_choice, check_count
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.predictions.lazy import is_lazy, unstack
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.named_axes import collected, names_along

_H = TypeVar("_H", bound=Hashable)


def as_array(value: Any, what: str, *, member: str | None = None) -> Array:
    """Convert to an array of numbers or text, without a copy where possible."""
    if np.ma.is_masked(value):
        raise InputError(
            f"{what} has masked entries. Remove those examples from every member.",
            code="masked_array",
            member=member,
        )
    try:
        array = np.asarray(_from_torch(collected(value)))
        if array.dtype == object:  # pandas keeps text and nullable numbers this way
            items = array.ravel().tolist()
            if len({isinstance(item, str | bytes) for item in items}) > 1:
                odd = next(i for i, item in enumerate(items) if not isinstance(item, str | bytes))
                raise ValueError(f"it mixes text with {items[odd]!r} at position {odd}")
            has_bytes = any(isinstance(item, bytes) for item in items)
            array = as_strings(array) if has_bytes else np.array(array.tolist())
        if array.dtype.kind == "V" and array.dtype.names is None:  # JAX's bfloat16 and float8
            array = array.astype(np.float32)
        elif array.dtype.kind in "ST":
            array = as_strings(array)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{what} cannot be read as a rectangular array: {error}",
            code="not_an_array",
            member=member,
        ) from None
    if array.dtype.kind not in "biufU":
        held = type(value).__name__ if array.ndim == 0 else f"values of type {array.dtype}"
        raise InputError(
            f"{what} must be an array of real numbers; got {held}.",
            code="not_numbers",
            member=member,
        )
    return array


def as_string(value: object) -> str:
    """Read bytes as UTF-8. Others than those are escaped, so that different names stay so."""
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def as_strings(array: Array) -> Array:
    """Return a NumPy array of text, from one of bytes or of objects."""
    return np.array(list(map(as_string, array.ravel().tolist())), str).reshape(array.shape)


def as_member(value: Any, what: str, *, member: str | None = None) -> Array:
    """Like `as_array`, but leave on disk what is read in slices."""
    return cast("Array", value) if is_lazy(value) else as_array(value, what, member=member)


def as_numbers(value: Any, what: str, *, member: str | None = None) -> Array:
    """Like `as_array`, but refuse text."""
    array = as_array(value, what, member=member)
    if array.dtype.kind == "U":
        raise InputError(
            f"{what} holds text where numbers are needed. Files are read with pacdiag.load(...), "
            "and predicted class names go in votes=.",
            code="not_numbers",
            member=member,
        )
    return array


def _from_torch(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and _is_torch(value[0]):
        return [_from_torch(item) for item in value]
    if not _is_torch(value):
        return value
    tensor = value.detach().cpu()
    if str(tensor.dtype).startswith(("torch.bfloat16", "torch.float8")):
        tensor = tensor.float()  # NumPy has neither
    return tensor.numpy()


def _is_torch(value: Any) -> bool:
    return hasattr(value, "detach") and hasattr(value, "cpu")


def arrays_in(value: Any) -> list[Any]:
    """Return the arrays of a stack (itself), a list or a dict."""
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def in_member_order(values: Mapping[Any, Any], names: Sequence[str], what: str) -> list[Any]:
    """Return the values of a dict by member name, which must name all members and no others."""
    by_name = {str(name): value for name, value in values.items()}
    if set(by_name) != set(names):
        raise InputError(
            f"{what} names {some(list(by_name))}; the members are {some(names)}.",
            code="unknown_members",
            option=what,
        )
    return [by_name[name] for name in names]


def first_repeated(items: Sequence[_H]) -> _H:
    """Return the first item that occurs more than once. There must be one."""
    return next(item for item, times in Counter(items).items() if times > 1)


def member_indices(members: Iterable[object], names: Sequence[str]) -> list[int]:
    """Return `member_index` of each member, without searching the names for each."""
    places = {name: m for m, name in enumerate(names)}
    return [
        places[member]
        if isinstance(member, str) and member in places
        else member_index(member, names)
        for member in members
    ]


def member_index(member: object, names: Sequence[str], what: str = "A member") -> int:
    """Return the position of a member that is given by its name or index."""
    if isinstance(member, str):
        check_choice(what, member, names)
        return names.index(member)
    if (index := check_count(what, member, -len(names))) >= len(names):
        raise InputError(
            f"{what} is {index}, but there are {len(names):,} members, from 0.",
            code="bad_option",
            option=what,
        )
    return index % len(names)


def split_members(
    value: Any, keyword: str, member_axis: int = 0, *, text: bool = False
) -> tuple[list[str] | None, list[Array]]:
    """Split a stacked array, a list or a dict into names (if any) and one array per member."""
    if isinstance(member_axis, bool) or not isinstance(member_axis, int | np.integer):
        raise InputError(
            f"member_axis must be an integer; got {member_axis!r}.",
            code="bad_option",
            option="member_axis",
        )
    if isinstance(value, Mapping):
        if member_axis != 0:
            raise InputError(
                "member_axis does not apply to a dict, whose values are the members.",
                code="inapplicable_option",
                option="member_axis",
            )
        names = [str(name) for name in value]
        pairs = zip(names, value.values(), strict=True)
        return names, [as_member(item, f"Member {name!r}", member=name) for name, item in pairs]
    if isinstance(value, list | tuple) and member_axis == 0:
        return None, [as_member(item, f"Member {m}", member=str(m)) for m, item in enumerate(value)]

    block = as_member(value, keyword) if text or is_lazy(value) else as_numbers(value, keyword)
    if block.size == 0:
        raise InputError(
            f"{keyword} is empty: its shape is {block.shape}.", code="empty_input", option=keyword
        )
    if block.ndim < 2:
        raise InputError(
            f"{keyword} has shape {block.shape}, but needs an axis of members and one of "
            f"examples. For a single model, pass [{keyword}].",
            code="bad_shape",
            option=keyword,
        )
    if not -block.ndim <= member_axis < block.ndim:
        raise InputError(
            f"member_axis is {member_axis}, but {keyword} has shape {block.shape}.",
            code="bad_option",
            option="member_axis",
        )
    check_limit("members", block.shape[member_axis], keyword)
    return names_along(value, member_axis), unstack(block, member_axis)
