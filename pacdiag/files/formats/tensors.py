"""What the values in a torch file are: tensors, lists of them, or a pair of outputs and labels."""

from collections.abc import Iterator, Mapping
from typing import Any

_SAMPLE_ROWS = 100


def is_tensor(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0


def are_tensors(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(is_tensor, value))


def _is_single(value: Any) -> bool:
    return isinstance(value, int | float | str | bytes) or getattr(value, "ndim", None) == 0


def are_singles(value: Any) -> bool:
    """Recognise a list of single values, as ``extend`` makes of a batch of labels."""
    return isinstance(value, list) and len(value) > 0 and _is_single(value[0])


def pair_names(value: Any) -> tuple[str, str] | None:
    """Name the two tensors of ``(outputs, labels)``, in either order: only labels are whole."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        return None
    first, second = value
    if _is_pair(first, second, isinstance(value, tuple)):
        return "outputs", "labels"
    if _is_pair(second, first, isinstance(value, tuple)):
        return "labels", "outputs"
    return None


def pair_keys(value: Any, above: str = "") -> Iterator[tuple[str, str]]:
    """Yield the key of each item of a pair, by its position and by its name."""
    if names := pair_names(value):
        yield from ((f"{above}{i}", f"{above}{name}") for i, name in enumerate(names))
    elif isinstance(value, Mapping | list | tuple) and not are_singles(value):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from pair_keys(item, f"{above}{name}/")


def _is_pair(outputs: Any, labels: Any, is_tuple: bool) -> bool:
    if isinstance(outputs, list) and outputs:
        is_parallel = isinstance(labels, list) and len(labels) == len(outputs)
        if not are_tensors(outputs):  # single numbers, or lists as from tolist
            types = type(_first_number(outputs)), type(_first_number(labels))
            return is_parallel and types == (float, int)
        if is_parallel:  # each is a list of batches or of examples
            return _is_pair(outputs[0], labels[0], is_tuple)
        return _is_pair(outputs[0], labels, is_tuple)  # a list of members
    if not (is_tensor(outputs) and _is_fractional(outputs)):
        return False
    if are_singles(labels):
        return len(labels) in outputs.shape[:2]
    if _is_single(labels):  # of one example
        return outputs.ndim == 1 and not isinstance(labels, float | str | bytes)
    if not is_tensor(labels) or len(labels) not in outputs.shape[:2]:
        return False
    if not labels.is_floating_point():
        return True
    # Floats of the same shape may be a second member, unless they are flags in a tuple.
    if labels.shape == outputs.shape:
        return is_tuple and bool(((labels == 0) | (labels == 1)).all())
    return labels.ndim < outputs.ndim and bool((labels % 1 == 0).all())


def _first_number(value: Any) -> object:
    if isinstance(value, list) and value:
        return _first_number(value[0])
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _is_fractional(tensor: Any) -> bool:
    if not tensor.is_floating_point():
        return False
    return tensor.ndim > 1 or bool((tensor[:_SAMPLE_ROWS] % 1 != 0).any())
