"""Arrays whose bytes lie in one piece in a file. Large ones are memory-mapped."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag.predictions.limits import check_limit

#: Smaller arrays are read whole, so that many members do not hold as many files open.
MAP_FROM_BYTES = 1 << 24


def is_large(n_bytes: int) -> bool:
    """Say whether an array of this size should stay on disk."""
    return n_bytes >= MAP_FROM_BYTES


def check_size(
    shape: tuple[int, ...], itemsize: int, held: int, path: Path, place: str | None = None
) -> int:
    """Return the bytes that a header promises, after checking that the file holds them."""
    promised = math.prod(shape) * itemsize
    check_limit("bytes in one array", max(promised, math.prod(shape)), place or path)
    if promised > held:
        raise InputError(
            f"{place or path}: the file is cut off. An array of shape {shape} needs "
            f"{promised:,} bytes, and {held:,} are there. Save or copy it again.",
            code="damaged_file",
            file=str(path),
        )
    return promised


def read_array(
    path: Path, offset: int, shape: tuple[int, ...], dtype: Any, order: Literal["C", "F"] = "C"
) -> Array:
    held = path.stat().st_size - offset
    if is_large(check_size(shape, np.dtype(dtype).itemsize, held, path)):
        return np.asarray(np.memmap(path, dtype, "r", offset, shape, order))
    return np.fromfile(path, dtype, math.prod(shape), offset=offset).reshape(shape, order=order)
