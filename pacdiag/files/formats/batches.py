"""The dicts and lists that ``torch.save`` keeps, flattened into arrays by key.

A list may hold one tensor per member or one per batch. It is read as batches only where members
could not have those shapes or labels.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag.files.formats import usual_names


class Batches(NamedTuple):
    """The parts of one array, and the axis of their examples."""

    parts: Sequence[Any]
    axis: int

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(np.shape(self.parts[0]))
        shape[self.axis] = sum(np.shape(part)[self.axis] for part in self.parts)
        return tuple(shape)


class _LabelSizes(NamedTuple):
    """The batch sizes of the labels that are batched, and the lengths of those that are whole."""

    batched: frozenset[tuple[int, ...] | None] = frozenset()
    whole: frozenset[int] = frozenset()


def flattened(saved: Any, path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each tensor, `Batches` or other value, under a key such as ``"resnet/logits"``."""
    leaves = dict(_leaves(saved, ""))
    labels = {key: value for key, value in leaves.items() if usual_names.is_label(key)}
    for key, value in labels.items():
        if _are_tensors(value) and not _are_label_batches(value):
            raise InputError(
                f"{path}: the tensors in {key!r} may be batches or a copy for each member, or "
                "they do not fit together. Save one tensor of labels, and one of scores for each "
                "member: torch.cat joins batches, once they are padded to one length.",
                code="ambiguous_batches",
                file=str(path),
                key=key,
            )
    label_sizes = _label_sizes([*labels.values()])
    for key, value in leaves.items():
        axis = None
        if _are_tensors(value) or _are_lists_of_text(value):
            axis = 0 if key in labels else _batch_axis(value, label_sizes)
        if axis is not None:
            yield key, Batches(value, axis)
        elif _are_tensors(value):
            yield from ((_below(key, m), part) for m, part in enumerate(value))
        else:
            yield key, value


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Flatten all but the lists of tensors. One dict per batch becomes one list per key."""
    if isinstance(value, list | tuple) and not _are_tensors(value):
        if _are_dicts_of_batches(value):
            value = {name: [batch[name] for batch in value] for name in value[0]}
        elif any(
            isinstance(item, Mapping) or _is_tensor(item) or _are_tensors(item) for item in value
        ):
            value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, _below(key, name))
    else:
        yield key, value


def _below(key: str, name: object) -> str:
    return f"{key}/{name}" if key else str(name)


def _is_tensor(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0


def _are_tensors(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(_is_tensor, value))


def _are_numbers(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], int | float)


def _are_lists_of_text(value: Any) -> bool:
    """A DataLoader gives each batch's names as a list or a tuple."""
    if not isinstance(value, list) or not value:
        return False
    return all(
        isinstance(batch, list | tuple) and batch and isinstance(batch[0], str) for batch in value
    )


def _are_dicts_of_batches(items: Sequence[Any]) -> bool:
    if len(items) < 2 or not all(isinstance(item, Mapping) for item in items):
        return False
    if any(item.keys() != items[0].keys() for item in items):
        return False
    lists = {str(name): [item[name] for item in items] for name in items[0]}
    for name, values in lists.items():
        is_tag = usual_names.plain(name) in usual_names.MEMBER_COLUMNS or isinstance(values[0], str)
        if is_tag and len(set(map(str, values))) > 1:  # each has a seed or a name: they are members
            return False
    tensors = {name: parts for name, parts in lists.items() if _are_tensors(parts)}
    if labels := [parts for name, parts in tensors.items() if usual_names.is_label(name)]:
        return all(map(_are_label_batches, labels))
    return bool(tensors) and all(
        _batch_axis(parts, _LabelSizes()) is not None for parts in tensors.values()
    )


def _are_label_batches(parts: Sequence[Any]) -> bool:
    """Tell batches from the members' copies, which may be shuffled, or cut off in the last."""
    if _sizes(parts, 0) is None:
        return False
    first, *others = (part.flatten().tolist() for part in parts)
    if full := [other for other in others if len(other) == len(first)]:
        return any(sorted(other) != sorted(first) for other in full)
    return not any(2 * len(other) > len(first) and other == first[: len(other)] for other in others)


def _sizes(parts: Sequence[Any], axis: int) -> tuple[int, ...] | None:
    """Return the lengths along an axis, if the parts can be concatenated along it."""
    shapes = [tuple(np.shape(part)) for part in parts]
    rests = {shape[:axis] + shape[axis + 1 :] for shape in shapes}
    if len(rests) > 1 or any(len(shape) <= axis for shape in shapes):
        return None
    return tuple(shape[axis] for shape in shapes)


def _label_sizes(copies: Sequence[Any]) -> _LabelSizes:
    return _LabelSizes(
        frozenset(_sizes(copy, 0) for copy in copies if _are_tensors(copy)),
        frozenset(len(copy) for copy in copies if _is_tensor(copy) or _are_numbers(copy)),
    )


def _batch_axis(parts: Sequence[Any], labels: _LabelSizes) -> int | None:
    """Return the one axis that holds a batch's examples: 0, or 1 after an axis of members."""
    batched, whole = labels
    if not (batched or whole):
        sizes = _sizes(parts, 0)
        return 0 if sizes and len(set(sizes[:-1])) == 1 and sizes[-1] < sizes[0] else None
    if any(n in np.shape(parts[0]) for n in whole):  # each part has all the examples
        return None
    by_axis = {axis: sizes for axis in (0, 1) if (sizes := _sizes(parts, axis))}
    axes = [axis for axis, sizes in by_axis.items() if sizes in batched or sum(sizes) in whole]
    return axes[0] if len(axes) == 1 else None
