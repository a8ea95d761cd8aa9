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
from pacdiag._types import Array
from pacdiag.passes.class_pass import class_pass
from pacdiag.passes.columns import ClassColumns
from pacdiag.passes.pool import Pool
from pacdiag.passes.store import Store
from pacdiag.predictions.predictions import Predictions

#: Rows fetched for further passes are kept up to this size; the last two fetches always are.
CACHE_BYTES = 1 << 28
#: Asking for this share of a stretch of rows announces a sweep, so whole blocks are fetched.
_SWEEP = 0.25

_T = TypeVar("_T")
Members: TypeAlias = Sequence[Array]
#: A block's number, and the bytes of the rows fetched from it, which are empty for all of them.
_Key: TypeAlias = tuple[int, bytes]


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
                    f"client must be a dask.distributed.Client; got {self.client!r:.80}.",
                    code="bad_option",
                    option="client",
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
            raise Unavailable(
                "The Dask client is closed, so the predictions cannot be read.",
                code="client_closed",
            )
        return list(compute(*values, scheduler=self.client))


class Block(NamedTuple):
    """Consecutive examples: ``read(source)`` gives each member's ``size`` rows."""

    read: Callable[[Any], Members]
    source: Any
    size: int


class Blocks(Store):
    """Blocks that are scored where they are read, and cached here for any further pass."""

    def __init__(self, blocks: Sequence[Block], runner: Runner) -> None:
        self._blocks, self._runner = blocks, runner
        self._edges = np.cumsum([0, *(block.size for block in blocks)])
        self._lock = threading.Lock()
        self.forget()

    def forget(self) -> None:
        self._cache: OrderedDict[_Key, Members] = OrderedDict()
        self._cached_bytes = 0
        self._tile = threading.local()

    def score(self, predictions: Predictions, pool: Pool, out: ClassColumns) -> list[float]:
        spans = list(pairwise(self._edges))
        tasks = []
        for block, (start, stop) in zip(self._blocks, spans, strict=True):
            labels = None if predictions.labels is None else predictions.labels[start:stop]
            shell = bare(predictions, labels)
            tasks.append((partial(_score, block.read, shell, pool), block.source))
        drifts = []
        for result, (start, stop) in zip(self._runner.run(tasks), spans, strict=True):
            # A block with a fault is scored again here, where its examples' numbers are known.
            columns, drift = result or class_pass(predictions, pool, np.arange(start, stop))
            out.put(slice(start, stop), columns)
            drifts.append(drift)
        return drifts

    def fetch(self, m: int, rows: Array) -> Array:
        # A pass asks for the same rows of one member after another.
        tile = self._tile
        if not np.array_equal(getattr(tile, "rows", None), rows):  # type: ignore[arg-type]
            wanted, order = np.unique(rows, return_inverse=True)
            with self._lock:
                tile.pieces = self._pieces(wanted)
            tile.rows, tile.order = rows.copy(), order
        joined = np.concatenate([members[m][places] for members, places in tile.pieces])
        return np.asarray(joined[tile.order])

    def _pieces(self, rows: Array) -> list[tuple[Members, Array | slice]]:
        """Return, block by block, arrays that hold these sorted rows, and where they hold them."""
        sweep = len(rows) >= _SWEEP * (rows[-1] - rows[0] + 1)
        owners = np.searchsorted(self._edges, rows, side="right") - 1
        numbers, firsts = np.unique(owners, return_index=True)
        places: dict[_Key, Array | slice] = {}
        missing = {}
        for b, part in zip(numbers.tolist(), np.split(rows, firsts[1:]), strict=True):
            block, offsets = self._blocks[b], part - self._edges[b]
            if sweep or (b, b"") in self._cache:
                key, read = (b, b""), block.read
                places[key] = offsets
            else:
                key, read = (b, offsets.tobytes()), partial(_gather, block.read, offsets)
                places[key] = slice(None)
            if key not in self._cache:
                missing[key] = (read, block.source)
        if missing:
            fetched = self._runner.run(list(missing.values()))
            self._cache.update(zip(missing, fetched, strict=True))
            self._cached_bytes += sum(map(_bytes_of, fetched))
        for key in places:
            self._cache.move_to_end(key)
        pieces = [(self._cache[key], where) for key, where in places.items()]
        while self._cached_bytes > CACHE_BYTES and len(self._cache) > 2:
            _, oldest = self._cache.popitem(last=False)
            self._cached_bytes -= _bytes_of(oldest)
        return pieces


def _bytes_of(members: Members) -> int:
    return sum(member.nbytes for member in members)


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
    read: Callable[[Any], Members], shell: Predictions, pool: Pool, source: Any
) -> tuple[ClassColumns, float] | None:
    """Return a block's columns and drift, or None if its class scores have a fault."""
    members = tuple(read(source))
    try:
        return class_pass(dataclasses.replace(shell, members=members), pool)
    except InputError:
        return None


def _gather(read: Callable[[Any], Members], rows: Array, source: Any) -> Members:
    return [member[rows] for member in read(source)]
