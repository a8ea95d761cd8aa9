"""The dicts and lists that ``torch.save`` keeps, flattened into arrays by key.

A list may hold one tensor per member, per batch or per example. Unless the user says which, it is
read as batches or examples only where members could not have those shapes or labels.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.tensors import are_singles, are_tensors, is_tensor, pair_names
from pacdiag.predictions.arrays import as_string

_SAMPLE_BATCHES = 100


class Batches(NamedTuple):
    """The parts of one array, and the axis of their examples; None if each part is one example."""

    parts: Sequence[Any]
    axis: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(np.shape(self.parts[0]))
        if self.axis is None:
            return len(self.parts), *shape
        shape[self.axis] = sum(np.shape(part)[self.axis] for part in self.parts)
        return tuple(shape)


class _LabelSizes(NamedTuple):
    """The batch sizes of the labels that are batched, and the lengths of those that are whole."""

    batched: frozenset[tuple[int, ...] | None] = frozenset()
    whole: frozenset[int] = frozenset()


def flattened(saved: Any, path: Path, lists: str | None) -> Iterator[tuple[str, Any]]:
    """Yield each tensor, `Batches` or other value, under a key such as ``"resnet/logits"``.

    ``lists`` says what the innermost lists hold, if the user has said so.
    """
    leaves = dict(_leaves(saved, "", lists))
    labels = {key: value for key, value in leaves.items() if usual_names.is_label(key)}
    for key, value in labels.items():
        if lists is None and are_tensors(value) and not _are_label_batches(value):
            raise InputError(
                f"{path}: the tensors in {key!r} may be batches or a copy for each member, or "
                "they do not fit together. Say which with lists='batches' (--lists batches) or "
                "lists='members'. Batches of tokens must be padded to one length.",
                code="ambiguous_batches",
                file=str(path),
                key=key,
                option="lists",
            )
    label_sizes = _label_sizes([*labels.values()])
    for key, value in leaves.items():
        is_list = are_tensors(value) or _are_lists_of_text(value)
        if is_list and (batches := _joined(value, key in labels, label_sizes, lists)):
            yield key, batches
        elif are_tensors(value) and label_sizes.batched and lists == "members":
            # Each member goes in a folder with its own copy of the labels.
            yield from ((f"{m}/{key}", part) for m, part in enumerate(value))
        elif are_tensors(value):
            yield from ((_below(key, m), part) for m, part in enumerate(value))
        else:
            yield key, value


def _leaves(value: Any, key: str, lists: str | None) -> Iterator[tuple[str, Any]]:
    """Flatten all but the lists of tensors. One dict per batch becomes one list per key."""
    if names := pair_names(value):
        value = dict(zip(names, value, strict=True))
    elif isinstance(value, list | tuple) and value and not are_tensors(value):
        if lists != "members" and (by_name := _by_item(value, lists)):
            value = by_name
        elif _are_dicts_of_rows(value, lists):
            value = {name: [batch[name] for batch in value] for name in value[0]}
        elif any(
            isinstance(item, Mapping) or is_tensor(item) or are_tensors(item) for item in value
        ):
            value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, _below(key, name), lists)
    else:
        yield key, value


def _by_item(batches: Sequence[Any], lists: str | None) -> dict[str, list[Any]] | None:
    """Turn one tuple per batch into one list per item, if they are pairs or the user says so."""
    if not all(isinstance(one, list | tuple) and len(one) == len(batches[0]) for one in batches):
        return None
    # A batch with no fraction in it may not pass for a pair, so one that does speaks for all.
    names: Sequence[str] | None = next(
        filter(None, map(pair_names, batches[:_SAMPLE_BATCHES])), None
    )
    if names is None and lists is not None and isinstance(batches[0], tuple):
        names = [str(i) for i in range(len(batches[0]))]
    return {name: [batch[i] for batch in batches] for i, name in enumerate(names or ())} or None


def _below(key: str, name: object) -> str:
    return f"{key}/{as_string(name)}" if key else as_string(name)


def _are_lists_of_text(value: Any) -> bool:
    """A DataLoader gives each batch's names as a list or a tuple."""
    if not isinstance(value, list) or not value:
        return False
    return all(
        isinstance(batch, list | tuple) and batch and isinstance(batch[0], str) for batch in value
    )


def _are_dicts_of_rows(items: Sequence[Any], lists: str | None) -> bool:
    """Say whether each dict holds a batch or an example, and not a member."""
    if len(items) < 2 or not all(isinstance(item, Mapping) for item in items):
        return False
    if any(item.keys() != items[0].keys() for item in items):
        return False
    by_name = {str(name): [item[name] for item in items] for name in items[0]}
    tensors = {name: parts for name, parts in by_name.items() if are_tensors(parts)}
    if lists is not None:
        return lists != "members" and bool(tensors)
    has_one_label = any(usual_names.is_label(key) and are_singles(by_name[key]) for key in by_name)
    if has_one_label and tensors and all(parts[0].ndim == 1 for parts in tensors.values()):
        return True
    for name, values in by_name.items():
        is_tag = usual_names.plain(name) in usual_names.MEMBER_COLUMNS or isinstance(values[0], str)
        if is_tag and len(set(map(str, values))) > 1:  # each has a seed or a name: they are members
            return False
    if labels := [parts for name, parts in tensors.items() if usual_names.is_label(name)]:
        return all(map(_are_label_batches, labels))
    return bool(tensors) and all(
        _joined(parts, False, _LabelSizes(), None) for parts in tensors.values()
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
        frozenset(_sizes(copy, 0) for copy in copies if are_tensors(copy)),
        frozenset(len(copy) for copy in copies if is_tensor(copy) or are_singles(copy)),
    )


def _joined(
    parts: Sequence[Any], are_labels: bool, labels: _LabelSizes, lists: str | None
) -> Batches | None:
    """Return the parts as one array, or None if they are members."""
    if lists == "members":
        return None
    sizes = _sizes(parts, 0)
    are_alike = sizes is not None and len(set(sizes)) == 1
    if lists == "examples":
        return Batches(parts, None) if are_alike else None
    if (axis := 0 if are_labels and sizes else _batch_axis(parts, labels)) is not None:
        return Batches(parts, axis)
    if lists == "batches" and sizes:
        return Batches(parts, 0)
    has_all_examples = any(n in np.shape(parts[0]) for n in labels.whole)
    if are_alike and len(parts) in labels.whole and not has_all_examples:
        return Batches(parts, None)
    return None


def _batch_axis(parts: Sequence[Any], labels: _LabelSizes) -> int | None:
    """Return the one axis that holds a batch's examples: 0, or 1 after an axis of members."""
    batched, whole = labels
    if not (batched or whole):
        lengths = _sizes(parts, 0) or ()
        are_unequal = len(set(lengths)) > 1
        return 0 if are_unequal and (len(lengths) > 2 or lengths[1] < lengths[0]) else None
    if any(n in np.shape(parts[0]) for n in whole):  # each part has all the examples
        return None
    by_axis = {axis: sizes for axis in (0, 1) if (sizes := _sizes(parts, axis))}
    axes = [axis for axis, sizes in by_axis.items() if sizes in batched or sum(sizes) in whole]
    return axes[0] if len(axes) == 1 else None
