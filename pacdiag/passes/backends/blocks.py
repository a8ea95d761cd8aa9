"""Class scores in blocks of examples, each read on request, here or by a Dask worker."""

import dataclasses
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from pacdiag._errors import InputError, Unavailable, needing_extra
from pacdiag._types import Array, Floats
from pacdiag.passes.backends.stores import Store
from pacdiag.passes.class_pass import ClassColumns, class_pass
from pacdiag.predictions.predictions import Predictions

#: Rows fetched for further passes are kept up to this size; the last two fetches always are.
CACHE_BYTES = 1 << 28
#: Asking for this share of a stretch of rows announces a sweep, so whole blocks are fetched.
_SWEEP = 0.25

_T = TypeVar("_T")
Members: TypeAlias = Sequence[Array]


@dataclass(frozen=True)
class Runner:
    """Where tasks run: on a client's cluster, on Dask's default scheduler, or in a plain loop."""

    client: Any
    uses_dask: bool

    def __post_init__(self) -> None:
        if self.client is not None:
            with needing_extra("dask"):
                from distributed import Client
            if not isinstance(self.client, Client):
                raise InputError(
                    f"client must be a dask.distributed.Client; got {self.client!r:.80}."
                )

    def run(self, tasks: Sequence[tuple[Callable[[Any], _T], Any]]) -> list[_T]:
        """Call each function on its argument. Tasks are pure, so those of a lost worker rerun."""
        if not self.uses_dask:
            return [function(argument) for function, argument in tasks]
        with needing_extra("dask"):
            from dask.delayed import delayed
        return self.compute([delayed(function)(argument) for function, argument in tasks])

    def compute(self, values: Sequence[Any]) -> list[Any]:
        from dask.base import compute

        if self.client is not None and self.client.status != "running":
            raise Unavailable("The Dask client is closed, so the predictions cannot be read.")
        return list(compute(*values, scheduler=self.client))


class Block(NamedTuple):
    """Consecutive examples: ``read(source)`` gives each member's ``size`` rows."""

    read: Callable[[Any], Members]
    source: Any
    size: int


class Blocks(Store):
    def __init__(self, blocks: Sequence[Block], runner: Runner) -> None:
        self._blocks, self._runner = blocks, runner
        self._edges = np.cumsum([0, *(block.size for block in blocks)])
        self._lock = threading.Lock()
        self.forget()

    def forget(self) -> None:
        self._cache: OrderedDict[tuple[int, bytes], Members] = OrderedDict()
        self._tile = threading.local()

    def class_pass(self, predictions: Predictions, weights: Floats) -> tuple[ClassColumns, float]:
        spans = list(pairwise(self._edges))
        tasks = []
        for block, (start, stop) in zip(self._blocks, spans, strict=True):
            labels = None if predictions.labels is None else predictions.labels[start:stop]
            shell = bare(predictions, labels)
            tasks.append((partial(_score, block.read, shell, weights), block.source))
        found = []
        for result, span in zip(self._runner.run(tasks), spans, strict=True):
            # A block with a fault is scored again here, where its examples' numbers are known.
            found.append(result or class_pass(predictions, weights, np.arange(*span)))
        columns: dict[str, Any] = {
            name: None
            if value is None
            else np.concatenate([getattr(part, name) for part, _ in found], axis=-1)
            for name, value in vars(found[0][0]).items()
        }
        return ClassColumns(**columns), max(drift for _, drift in found)

    def fetch(self, m: int, rows: Array) -> Array:
        # A pass asks for the same rows of one member after another.
        tile = self._tile
        if not np.array_equal(getattr(tile, "rows", None), rows):  # type: ignore[arg-type]
            wanted, order = np.unique(rows, return_inverse=True)
            with self._lock:
                tile.pieces = self._pieces(wanted)
            tile.rows, tile.order = rows.copy(), order
        joined = np.concatenate([members[m][own] for members, own in tile.pieces])
        return np.asarray(joined[tile.order])

    def _pieces(self, rows: Array) -> list[tuple[Members, Array | slice]]:
        """Return, block by block, arrays that hold these sorted rows, and where they hold them."""
        sweep = len(rows) >= _SWEEP * (rows[-1] - rows[0] + 1)
        places: dict[tuple[int, bytes], Array | slice] = {}
        missing = {}
        for b, (low, high) in enumerate(pairwise(np.searchsorted(rows, self._edges))):
            if low == high:
                continue
            block, own = self._blocks[b], rows[low:high] - self._edges[b]
            whole = sweep or (b, b"") in self._cache
            key = (b, b"" if whole else own.tobytes())
            places[key] = own if whole else slice(None)
            if key not in self._cache:
                read = block.read if whole else partial(_gather, block.read, own)
                missing[key] = (read, block.source)
        if missing:
            self._cache.update(zip(missing, self._runner.run(list(missing.values())), strict=True))
        for key in places:
            self._cache.move_to_end(key)
        pieces = [(self._cache[key], own) for key, own in places.items()]
        if missing:
            self._trim()
        return pieces

    def _trim(self) -> None:
        sizes = [sum(member.nbytes for member in members) for members in self._cache.values()]
        excess = sum(sizes) - CACHE_BYTES
        for size in sizes[:-2]:
            if excess <= 0:
                break
            self._cache.popitem(last=False)
            excess -= size


def bare(predictions: Predictions, labels: Array | None) -> Predictions:
    """Return what a pass needs besides the members, which is small enough to send."""
    return Predictions(
        names=predictions.names,
        kinds=predictions.kinds,
        members=(),
        labels=labels,
        scales=None,
        classes=predictions.classes,
        notes=(),
        warnings=(),
    )


def _score(
    read: Callable[[Any], Members], shell: Predictions, weights: Floats, source: Any
) -> tuple[ClassColumns, float] | None:
    members = tuple(read(source))
    try:
        return class_pass(dataclasses.replace(shell, members=members), weights)
    except InputError:
        return None


def _gather(read: Callable[[Any], Members], rows: Array, source: Any) -> Members:
    return [member[rows] for member in read(source)]
