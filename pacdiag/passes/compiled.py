"""Whether a block of class scores goes through the compiled kernels."""

import importlib
import os
from types import ModuleType
from weakref import WeakKeyDictionary

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag.predictions.predictions import Predictions

#: From about this many values on, a diagnosis saves the time it takes to load numba.
LEAST_VALUES = 50_000_000

_chosen: WeakKeyDictionary[Predictions, ModuleType | None] = WeakKeyDictionary()


def is_single(scores: Array) -> bool:
    """Say whether arithmetic on a member is float32, which is all that the kernels do.

    Binary scores without a class axis are widened as they are read.
    """
    return scores.ndim == 2 and scores.dtype.kind == "f" and scores.itemsize <= 4


def kernels_for(predictions: Predictions) -> ModuleType | None:
    """Return `pacdiag.passes.kernels`, or None for NumPy.

    The two round differently, and a later pass must reproduce the first. So the choice is made
    once, for the whole block. The environment variable PACDIAG_COMPILED, 0 or 1, forces it.
    """
    if predictions not in _chosen:
        _chosen[predictions] = _choose(predictions)
    return _chosen[predictions]


def _choose(predictions: Predictions) -> ModuleType | None:
    setting = os.environ.get("PACDIAG_COMPILED", "").strip()
    if setting not in ("", "0", "1"):
        raise InputError(
            f"PACDIAG_COMPILED must be 0 or 1; got {setting!r}.",
            code="bad_option",
            option="PACDIAG_COMPILED",
        )
    assert predictions.n_classes is not None
    served = sum(map(is_single, predictions.members))
    values = served * predictions.n_examples * predictions.n_classes
    if setting == "0" or (not setting and values < LEAST_VALUES):
        return None
    try:
        importlib.import_module("numba")
    except ImportError as error:  # also raised by a numba too old for this NumPy
        if not setting:
            return None
        raise InputError(
            f"PACDIAG_COMPILED=1 needs numba, which comes with the extra 'fast' ({error}).",
            code="missing_extra",
            option="PACDIAG_COMPILED",
            extra="fast",
        ) from error
    return importlib.import_module("pacdiag.passes.kernels")
