"""Validation of the masks that say which examples a member never trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array, read_only
from pacdiag._words import count
from pacdiag.predictions.arrays import in_member_order, split_members
from pacdiag.predictions.predictions import Predictions


def split_masks(masks: Any, names: Sequence[str], member_axis: int = 0) -> list[Array]:
    """Return one mask per member, from a stacked array, a list or a dict."""
    if isinstance(masks, Mapping):
        masks, member_axis = in_member_order(masks, names, "out_of_bag"), 0
    # Masks have no class axis, so members that come last are on axis 1.
    return split_members(masks, "out_of_bag", 0 if member_axis == 0 else 1)[1]


def with_out_of_bag(predictions: Predictions, masks: Any) -> Predictions:
    """Return the predictions with these masks, which must be boolean and of their shape."""
    names, n = predictions.names, predictions.n_examples
    parts = split_masks(masks, names)
    if len(parts) != len(names) or {part.shape for part in parts} != {(n,)}:
        raise InputError(
            f"out_of_bag needs a mask of {count(n, 'example')} for each of "
            f"{count(len(names), 'member')}.",
            code="bad_shape",
            option="out_of_bag",
        )
    for name, part in zip(names, parts, strict=True):
        if part.dtype != bool and not np.isin(part, (0, 1)).all():
            raise InputError(
                f"out_of_bag, member {name!r}: it must be True where the member never trained on "
                "the example, and False elsewhere; not counts or indices.",
                code="bad_mask",
                member=name,
            )
    return replace(predictions, out_of_bag=read_only(np.array(parts, dtype=bool)))
