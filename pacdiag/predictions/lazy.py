"""Arrays that are read a few rows at a time, where NumPy has no view to offer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from pacdiag._types import Array

Index = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class LazyArray:
    """As much of an array as scoring needs. ``read`` takes integers and rising slices."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], Array]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read((slice(None),)), dtype)

    def __getitem__(self, index: Any) -> Array:
        if not isinstance(index, np.ndarray):
            return self.read(index if isinstance(index, tuple) else (index,))
        rows = np.flatnonzero(index) if index.dtype == bool else index
        return _gather(self, (), rows)


def lazy(shape: tuple[int, ...], dtype: Any, read: Callable[[Index], Array]) -> Array:
    """Return a `LazyArray`, typed as the array that it stands in for."""
    return cast("Array", LazyArray(shape, np.dtype(dtype), read))


class RowReader(LazyArray):
    """A lazy array whose source gathers scattered rows itself, in one request."""

    def __getitem__(self, index: Any) -> Array:
        return self.read(index if isinstance(index, tuple) else (index,))


def read_by_rows(shape: tuple[int, ...], dtype: Any, fetch: Callable[[Array], Array]) -> Array:
    """Return a lazy array whose listed rows are ``fetch(rows)``."""
    return cast("Array", RowReader(shape, np.dtype(dtype), partial(index_rows, fetch, shape[0])))


def index_rows(fetch: Callable[[Array], Array], n_rows: int, index: Index) -> Array:
    """Apply an index to an array of which ``fetch`` returns listed rows."""
    rows = np.arange(*index[0].indices(n_rows)) if isinstance(index[0], slice) else index[0]
    fetched = fetch(np.atleast_1d(rows))
    return np.asarray(fetched[(slice(None) if np.ndim(rows) else 0, *index[1:])])


def is_lazy(value: object) -> bool:
    return isinstance(value, LazyArray)


def unstack(block: Array, axis: int) -> list[Array]:
    """Split along an axis, without reading."""
    if not is_lazy(block):
        return list(np.moveaxis(block, axis, 0))
    axis %= block.ndim
    shape = block.shape[:axis] + block.shape[axis + 1 :]
    parts = range(block.shape[axis])
    return [lazy(shape, block.dtype, partial(_read_part, block, axis, m)) for m in parts]


def _read_part(block: Array, axis: int, m: int, index: Index) -> Array:
    index += (slice(None),) * (axis - len(index))
    return np.asarray(block[(*index[:axis], m, *index[axis:])])


def take_rows(array: Array, leading: tuple[int, ...], rows: Array | None) -> Array:
    """Flatten the ``leading`` axes and keep ``rows`` of them (None: all), without a copy."""
    rest = array.shape[len(leading) :]
    if rows is None:
        if not is_lazy(array) and (array.flags.c_contiguous or not rest):
            return array.reshape(-1, *rest)
        rows = np.arange(math.prod(leading))
    view = lazy((len(rows), *rest), array.dtype, partial(_read_rows, array, leading, rows))
    return view if rest else np.asarray(view)


def _read_rows(array: Array, leading: tuple[int, ...], rows: Array, index: Index) -> Array:
    wanted = rows[index[0]]
    places = np.unravel_index(np.atleast_1d(wanted), leading)
    if not is_lazy(array):
        taken = array[places]
    elif len(leading) == 1:
        taken = array[places[0]]
    else:
        taken = np.empty((wanted.size, *array.shape[2:]), array.dtype)
        for sequence in np.unique(places[0]):
            chosen = places[0] == sequence
            taken[chosen] = _gather(array, (int(sequence),), places[1][chosen])
    taken = taken[(slice(None), *index[1:])]
    return np.asarray(taken if wanted.ndim else taken[0])


def _gather(array: Any, before: Index, rows: Array) -> Array:
    """Read scattered rows as a few slices, none of them much longer than the request."""
    taken = np.empty((len(rows), *array.shape[len(before) + 1 :]), array.dtype)
    spans = rows // (2 * len(rows) + 1)
    for span in np.unique(spans):
        chosen = spans == span
        first, last = int(rows[chosen].min()), int(rows[chosen].max())
        taken[chosen] = array[(*before, slice(first, last + 1))][rows[chosen] - first]
    return taken


def from_bfloat16(bits: Array) -> Array:
    """Widen to float32 on reading: a bfloat16 is the upper half of one."""
    return lazy(bits.shape, np.float32, partial(_widen, bits))


def _widen(bits: Array, index: Index) -> Array:
    return np.asarray(np.asarray(bits[index]).astype(np.uint32) << np.uint32(16)).view(np.float32)
