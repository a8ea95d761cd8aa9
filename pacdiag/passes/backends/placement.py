"""Decide where arrays are scored: on their device, on a Dask cluster, or here."""

from collections.abc import Mapping
from typing import Any

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag.passes.backends.blocks import Runner
from pacdiag.passes.backends.dask_arrays import check_lazy, from_dask, is_dask
from pacdiag.passes.backends.outlines import stand_ins
from pacdiag.predictions.arrays import arrays_in, as_array, split_members
from pacdiag.predictions.keywords import from_arguments
from pacdiag.predictions.labels import read_labels
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.rows import kept_rows, token_shape


def in_place(
    given: Mapping[Kind, Any], beside: Mapping[str, Any], member_axis: int, client: Any
) -> Predictions:
    """Validate the arguments of `score`, leaving class scores where they are.

    Everything else is no larger than the table, and is brought here.
    """
    runner = Runner(client, uses_dask=True)
    if client is not None and not any(map(_holds_dask, given.values())):
        raise InputError(
            "client= applies to Dask arrays and to pacdiag.Shards, and these predictions are "
            "neither. Leave it out, or wrap them with dask.array.from_array.",
            code="inapplicable_option",
            option="client",
        )
    given = {
        name: value if name in CLASS_SCORES else _computed(value, runner)
        for name, value in given.items()
    }
    beside = {name: _computed(value, runner) for name, value in beside.items()}

    kind: Kind = "probs" if given["logits"] is None else "logits"
    value = given[kind]
    # Finding the rows to leave out reads the scores here, which a Dask array may be too large for.
    needs_host = beside["ignore_prediction"] is not None
    if _holds_dask(value):
        if needs_host:
            raise InputError(
                "ignore_prediction= cannot search class scores in Dask arrays. Give those rows a "
                "label of their own, such as -1, and pass it as ignore_label=.",
                code="inapplicable_option",
                option="ignore_prediction",
            )
        for array in arrays_in(value):
            check_lazy(array, kind)
    elif needs_host or not (arrays_in(value) and all(map(is_on_device, arrays_in(value)))):
        return from_arguments(given, member_axis=member_axis, **beside)

    outlined = {**given, kind: stand_ins(value)}
    outline = from_arguments(outlined, member_axis=member_axis, **beside)
    member = split_members(outlined[kind], kind, member_axis)[1][0]
    kept = _kept(member, kind, beside["labels"], beside["ignore_label"])
    if _holds_dask(value):
        return from_dask(value, member_axis, outline, kept, runner)
    # This imports torch, which is loaded already, since these are its tensors.
    from pacdiag.passes.backends.device import from_tensors

    return from_tensors(value, member_axis, outline, kept)


def is_on_device(value: Any) -> bool:
    """Say whether this is a dense torch tensor of floats on an accelerator."""
    return (
        getattr(value, "is_cpu", None) is False
        and not (value.is_meta or value.is_sparse)
        and value.is_floating_point()
    )


def _holds_dask(value: Any) -> bool:
    return any(map(is_dask, arrays_in(value)))


def _computed(value: Any, runner: Runner) -> Any:
    return runner.compute([value])[0] if _holds_dask(value) else value


def _kept(member: Array, kind: Kind, labels: Any, ignore_label: Any) -> Array | None:
    """Return the flat positions of the rows that validation kept; None if it kept all."""
    if ignore_label is None:
        return None
    labels = as_array(labels, "labels")
    if token_shape(member, kind, labels) is None:
        labels = read_labels(labels)
    return kept_rows(labels, ignore_label)
