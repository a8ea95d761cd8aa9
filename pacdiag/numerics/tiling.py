"""Cache-sized tiles of examples, spread over threads."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array

#: Values in a tile: small enough for the cache, large enough to hide Python's overhead.
TILE_SIZE = 1 << 17
#: Threads share the interpreter lock between NumPy calls, so more of them stop paying.
_MOST_THREADS = 8

_T = TypeVar("_T")


def thread_count() -> int:
    """The environment variable PACDIAG_THREADS, or else the usable cores."""
    if setting := os.environ.get("PACDIAG_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(
                f"PACDIAG_THREADS must be a positive integer; got {setting!r}.",
                code="bad_option",
                option="PACDIAG_THREADS",
            )
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def tile_results(
    work: Callable[[slice], _T], n_rows: int, row_size: int
) -> Iterator[tuple[slice, _T]]:
    """Call ``work`` on consecutive slices of the rows, and yield each with its result, in order.

    The tiles do not depend on the number of threads, and the first failing tile's error is the
    one raised. Floating-point warnings are off inside, since ln 0 = -inf is an ordinary value.
    """
    step = math.ceil(n_rows / math.ceil(n_rows / max(1, TILE_SIZE // row_size)))  # equal tiles
    tiles = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]

    def run(rows: slice) -> tuple[slice, _T]:
        with np.errstate(all="ignore"):
            return rows, work(rows)

    threads = min(thread_count(), len(tiles))
    if threads <= 1:
        yield from map(run, tiles)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(run, tiles)


def map_tiles(work: Callable[[slice], _T], n_rows: int, row_size: int) -> list[_T]:
    """Return the results of `tile_results` as a list."""
    return [result for _, result in tile_results(work, n_rows, row_size)]


def sum_tiles(work: Callable[[slice], Array], n_rows: int, row_size: int) -> Array:
    """Add up the results of `tile_results` in order, without keeping them."""
    return np.asarray(sum(result for _, result in tile_results(work, n_rows, row_size)))


def per_example(work: Callable[[Array], Sequence[Array]], table: Array) -> list[Array]:
    """Apply ``work`` to tiles of a [members, examples] table, and join each of its outputs."""
    parts = map_tiles(lambda rows: work(table[:, rows]), table.shape[1], table.shape[0])
    return [np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)]


def weighted(weights: Array, table: Array) -> Array:
    """Sum over members, without BLAS, whose own threads would compete with ours."""
    return np.asarray(np.einsum("m,mi->i", weights, table))
