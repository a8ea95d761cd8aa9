"""Outlines: predictions that were validated on stand-ins, so that no class score had to move."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pacdiag._errors import warn
from pacdiag._types import Array
from pacdiag.passes.store import Store, stored_members
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.values import logit_warnings

_ROWS_LOOKED_AT = 20


def stand_ins(value: Any) -> Any:
    """Replace the arrays of a stack, a list or a dict with ones of their shapes, in no memory."""
    if isinstance(value, Mapping):
        return {name: _stand_in(array) for name, array in value.items()}
    if isinstance(value, list | tuple):
        return [_stand_in(array) for array in value]
    return _stand_in(value)


def _stand_in(array: Any) -> Array:
    return np.broadcast_to(np.float16(-1), tuple(array.shape))


def filled(outline: Predictions, store: Store, dtypes: Sequence[Any]) -> Predictions:
    """Replace the stand-ins with a store's members, and warn if their first rows look wrong."""
    members = stored_members(store, [member.shape for member in outline.members], dtypes)
    heads = [member[:_ROWS_LOOKED_AT] for member in members]
    warnings = logit_warnings(outline.names, outline.kinds, heads)
    for warning in warnings:
        warn(warning)
    return dataclasses.replace(outline, members=members, warnings=(*outline.warnings, *warnings))
