"""What the values in a torch file are: tensors, lists of them, or a pair of outputs and labels."""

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
    if _is_pair(*value, is_tuple=isinstance(value, tuple)):
        return "outputs", "labels"
    if _is_pair(*value[::-1], is_tuple=isinstance(value, tuple)):
        return "labels", "outputs"
    return None


def _is_pair(outputs: Any, labels: Any, is_tuple: bool) -> bool:
    if are_tensors(outputs) and isinstance(labels, list) and len(labels) == len(outputs):
        return _is_pair(outputs[0], labels[0], is_tuple)  # each is a list of batches or examples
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


def _is_fractional(tensor: Any) -> bool:
    if not tensor.is_floating_point():
        return False
    return tensor.ndim > 1 or bool((tensor[:_SAMPLE_ROWS] % 1 != 0).any())
