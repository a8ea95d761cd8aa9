"""What a network is called with, and how a user's batch divides into that and the labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from pacdiag._errors import InputError

#: One argument, several in order, or keywords. All are tensors, with one row per example.
Inputs: TypeAlias = Tensor | tuple[Any, ...] | dict[str, Any]
Nested = TypeVar("Nested")
_LABEL_KEYS = ("labels", "label")


def each(function: Callable[[Tensor], Tensor], values: Nested) -> Nested:
    """Apply a function to one tensor, or to every tensor in a tuple or dict of them."""
    if isinstance(values, Tensor):  # the usual case, in which tree_map would slow a small step
        return cast(Nested, function(values))
    return cast(Nested, pytree.tree_map(function, values))


def tensors_of(values: object) -> list[Tensor]:
    return [values] if isinstance(values, Tensor) else pytree.tree_leaves(values)


def n_rows(inputs: Inputs) -> int:
    return len(tensors_of(inputs)[0])


def rows_of(values: Nested, rows: Tensor | slice | int) -> Nested:
    return each(lambda tensor: tensor[rows], values)


def split(values: Nested, size: int) -> list[Nested]:
    """Return batches of this many rows, without a copy."""
    starts = range(0, len(tensors_of(values)[0]), size)
    return [rows_of(values, slice(start, start + size)) for start in starts]


def combined(join: Callable[[Sequence[Tensor]], Tensor], batches: Sequence[Nested]) -> Nested:
    """Stack or concatenate several batches, tensor by tensor."""
    return cast(Nested, pytree.tree_map(lambda *tensors: join(tensors), *batches))


def shapes_of(values: object) -> list[torch.Size]:
    return [tensor.shape for tensor in tensors_of(values)]


def described(inputs: Inputs) -> str:
    if isinstance(inputs, Tensor):
        return f"shape {tuple(inputs.shape)} and type {inputs.dtype}"
    return f"shapes {pytree.tree_map(lambda tensor: list(tensor.shape), inputs)}"


def as_tensor(values: Any, what: str) -> Tensor:
    """Return a tensor or an array of numbers as a tensor, without a copy where torch allows."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        if values.dtype.kind == "u" and values.itemsize > 1:  # torch can hardly compute in these
            values = values.astype(np.int64)
        return torch.from_numpy(np.require(values, values.dtype.newbyteorder("="), ["C", "W"]))
    if not isinstance(values, Tensor):
        raise InputError(
            f"{what} must be a tensor or an array of numbers; got {values!r:.60}.",
            code="not_a_tensor",
        )
    return values.detach()


def as_inputs(values: Any, what: str) -> Inputs:
    """Return a tensor, or a plain tuple or dict of them. A mapping's text is left out."""
    if isinstance(values, Mapping):
        return {
            key: as_inputs(entry, f"{what} ({key!r})")
            for key, entry in values.items()
            if entry is not None and not _is_text(entry)
        }
    if _holds_batches(values):
        return tuple(as_inputs(entry, what) for entry in values)
    return as_tensor(_from_lists(values, what), what)


def as_pair(data: Any, what: str, need_labels: bool = True) -> tuple[Inputs, Tensor | None]:
    """Return the inputs and labels of a data set held in memory, or of one batch."""
    given_inputs, given_labels = _divided(data, what)
    if need_labels and given_labels is None:
        is_known = isinstance(data, Tensor | np.ndarray | Mapping | list | tuple)
        raise _not_a_pair(what, "has no labels" if is_known else f"is a {type(data).__name__}")
    inputs = as_inputs(given_inputs, f"The inputs of {what}")
    shapes = shapes_of(inputs)
    if not shapes:
        raise InputError(
            f"{what} has no inputs that are numbers. Text is left out, so tokenise it first.",
            code="not_a_tensor",
            option=what,
        )
    if len({shape[:1] for shape in shapes}) > 1:
        raise InputError(
            f"The inputs of {what} have {described(inputs)}. Each needs one row per example.",
            code="shapes_differ",
            option=what,
        )
    if not shapes[0] or shapes[0][0] == 0:
        raise no_examples(what)
    if given_labels is None:
        return inputs, None

    name = f"The labels of {what}"
    labels = as_tensor(_from_lists(given_labels, name), name)
    if labels.shape[:1] != shapes[0][:1]:
        raise InputError(
            f"{what} has {n_rows(inputs):,} inputs, and labels of shape {tuple(labels.shape)}.",
            code="label_count",
            option=what,
        )
    return inputs, labels


def no_examples(what: str) -> InputError:
    return InputError(f"{what} is empty.", code="empty_input", option=what)


def _divided(data: Any, what: str) -> tuple[Any, Any]:
    """Return the inputs and the labels, or None for them, as the user gave them."""
    if isinstance(data, Mapping):
        keys = [key for key in _LABEL_KEYS if key in data]
        if len(keys) > 1:
            raise InputError(
                f"{what} has both 'labels' and 'label'. Keep only the target.",
                code="ambiguous_labels",
                option=what,
            )
        inputs = {key: entry for key, entry in data.items() if key not in keys}
        return inputs, data[keys[0]] if keys else None
    if not isinstance(data, list | tuple):
        return data, None
    if len(data) == 0:
        raise _not_a_pair(what, "is empty")
    if len(data) == 1:
        return _divided(data[0], what) if isinstance(data[0], Mapping) else (data[0], None)
    *inputs_in_order, labels = data
    if isinstance(labels, Mapping) or _holds_batches(labels):
        raise _not_a_pair(what, "does not end with one tensor of labels")
    return inputs_in_order[0] if len(data) == 2 else tuple(inputs_in_order), labels


def _not_a_pair(what: str, problem: str) -> InputError:
    return InputError(
        f"{what} {problem}. It must be a tuple (inputs, labels), a dict with 'labels' or 'label', "
        "or a Dataset or DataLoader of those. Wrap a list of examples in a DataLoader.",
        code="not_a_pair",
        option=what,
    )


def _holds_batches(values: Any) -> bool:
    """Tell a sequence of tensors or arrays from a nested list of numbers."""
    if not isinstance(values, list | tuple):
        return False
    return any(isinstance(entry, Tensor | np.ndarray | Mapping) for entry in values)


def _is_text(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(_is_text, values[:1]))
    if isinstance(values, np.ndarray):
        return any(map(_is_text, values.flat[:1]))
    return isinstance(values, str | bytes)


def _from_lists(values: Any, what: str) -> Any:
    """Turn nested lists, as a tokeniser returns them, into an array."""
    if not isinstance(values, list | tuple) or _holds_batches(values):
        return values
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(
            f"{what} have rows of different lengths. Pad them, or pass a DataLoader whose "
            "collate_fn pads each batch.",
            code="not_a_tensor",
        ) from None
