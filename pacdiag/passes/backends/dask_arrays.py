"""Dask arrays become blocks that hold all members and classes of some examples."""

import math
from functools import partial
from typing import Any

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._types import Array
from pacdiag.passes.backends.blocks import Block, Blocks, Members, Runner
from pacdiag.passes.backends.outlines import filled
from pacdiag.predictions.arrays import arrays_in, as_numbers
from pacdiag.predictions.predictions import Predictions

#: The user's chunks along the examples are kept, and split where a block would exceed this.
BLOCK_BYTES = 1 << 26


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "rechunk")


def check_lazy(array: Any, what: str) -> None:
    """Refuse what can be seen to be wrong without computing anything."""
    if not hasattr(array, "shape") or array.dtype.kind not in "biuf":
        raise InputError(
            f"{what} must be arrays of real numbers, if any is a Dask array.",
            code="not_numbers",
            option=what,
        )
    if any(map(math.isnan, array.shape)):
        raise InputError(
            f"{what} has shape {array.shape}, with unknown chunk sizes. Call its "
            ".compute_chunk_sizes() first.",
            code="unknown_chunks",
            option=what,
        )


def from_dask(
    value: Any, member_axis: int, outline: Predictions, kept: Array | None, runner: Runner
) -> Predictions:
    """Put Dask arrays behind their validated outline. ``kept`` lists the rows that count."""
    with needing_extra("dask"):
        import dask.array as da

    if is_dask(value):
        stack = da.moveaxis(value, int(member_axis), 0)
    else:
        arrays = [da.asarray(array) for array in arrays_in(value)]
        if len({array.shape for array in arrays}) > 1:
            raise InputError(
                "With Dask arrays, all members must have the very same shape.", code="shapes_differ"
            )
        stack = da.stack(arrays)
    step = max(1, BLOCK_BYTES * stack.shape[1] // stack.nbytes)
    sizes = [min(step, size - done) for size in stack.chunks[1] for done in range(0, size, step)]
    chunks = (-1, tuple(sizes), *[-1] * (stack.ndim - 2))
    # Unlike a peer-to-peer shuffle, tasks let one block be computed without the others.
    sources = stack.rechunk(chunks, method="tasks").to_delayed().ravel()

    row_shape = outline.members[0].shape[1:]
    edges = np.cumsum([0, *sizes]) * (math.prod(stack.shape[2:]) // math.prod(row_shape))
    blocks = []
    for source, start, stop in zip(sources, edges[:-1], edges[1:], strict=True):
        rows, size = None, int(stop - start)
        if kept is not None:
            first, last = np.searchsorted(kept, [start, stop])
            rows, size = kept[first:last] - start, int(last - first)
        if size > 0:
            blocks.append(Block(partial(_members, row_shape, rows), source, size))
    return filled(outline, Blocks(blocks, runner), [stack.dtype] * len(stack))


def _members(row_shape: tuple[int, ...], kept: Array | None, chunk: Any) -> Members:
    block = as_numbers(chunk, "A chunk of the Dask array").reshape(len(chunk), -1, *row_shape)
    return list(block if kept is None else block[:, kept])
