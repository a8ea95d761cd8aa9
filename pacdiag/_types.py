"""Type aliases."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from pacdiag._kinds import KINDS as KINDS
from pacdiag._kinds import Kind as Kind

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

CLASS_SCORES: tuple[Kind, ...] = ("logits", "probs")

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    """Return a view that cannot be written to; the array's own flags stay as they are."""
    view = array.view()
    view.flags.writeable = False
    return view
