"""Validation of weights and priors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Floats, read_only
from pacdiag._words import count, some
from pacdiag.predictions.arrays import as_numbers, in_member_order
from pacdiag.predictions.values import SUM_TOLERANCE


def read_weights(weights: Any, names: Sequence[str], what: str = "weights") -> Floats:
    """Return a point of the simplex from a sequence, or from a dict keyed by member name."""
    if weights is None:
        return read_only(np.full(len(names), 1 / len(names)))
    if hasattr(weights, "iloc") and all(isinstance(key, str) for key in weights.index):
        weights = dict(weights.items())  # a pandas Series, whose order need not be ours
    if isinstance(weights, Mapping):
        weights = in_member_order(weights, names, what)

    array = as_numbers(weights, what).astype(np.float64)
    if array.shape != (len(names),):
        raise InputError(
            f"{what} has shape {array.shape}, for {count(len(names), 'member')}. "
            f"Give one number per member, in the order {some(names)}.",
            code="bad_shape",
            option=what,
        )
    bad = ~np.isfinite(array) | (array < 0)
    if bad.any():
        m = int(bad.argmax())
        raise InputError(
            f"{what}: member {names[m]!r} has {array[m]}. Each must be finite and at least 0.",
            code="bad_weight",
            member=names[m],
            option=what,
        )
    total = array.sum()
    if abs(total - 1) > SUM_TOLERANCE:
        hint = "Divide them by their sum." if total else "At least one must be positive."
        raise InputError(
            f"{what} must sum to 1, but the sum is {total:.6g}. {hint}",
            code="bad_weight_sum",
            option=what,
        )
    # Leaving rounding error alone makes a second reading give the very same numbers.
    return read_only(array if abs(total - 1) < 1e-14 else array / total)
