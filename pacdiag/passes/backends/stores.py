"""Class scores that stay where they are: on a GPU, on a cluster or in many files.

A `Store` makes the scoring pass where the scores live. Any other pass reads them through
`StoredMember`, a few rows at a time, and need not know that they are elsewhere.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.passes.class_pass import ClassColumns, class_pass
from pacdiag.predictions.assemble import assemble
from pacdiag.predictions.lazy import Index, LazyArray
from pacdiag.predictions.predictions import Predictions

_ROWS_LOOKED_AT = 20


class Store(ABC):
    """All members' class scores, somewhere other than in this process's arrays."""

    @abstractmethod
    def fetch(self, m: int, rows: Array) -> Array:
        """Return some rows of member m."""

    @abstractmethod
    def class_pass(self, predictions: Predictions, weights: Floats) -> tuple[ClassColumns, float]:
        """Do what `class_pass` does, and bring back only its result."""

    def forget(self) -> None:  # noqa: B027 (optional)
        """Drop any copies, so that the next rows come from the source."""


@dataclass(frozen=True, eq=False)
class StoredMember(LazyArray):
    store: Store

    def __getitem__(self, index: Any) -> Array:
        # A store gathers scattered rows itself, in one round trip.
        return self.read(index if isinstance(index, tuple) else (index,))


def _read(store: Store, m: int, n: int, index: Index) -> Array:
    rows = np.arange(*index[0].indices(n)) if isinstance(index[0], slice) else index[0]
    found = store.fetch(m, np.atleast_1d(rows))
    return np.asarray(found[(slice(None) if np.ndim(rows) else 0, *index[1:])])


def store_of(predictions: Predictions) -> Store | None:
    first: object = predictions.members[0]
    return first.store if isinstance(first, StoredMember) else None


def pass_in_place(
    predictions: Predictions, weights: Floats, examples: Array | None = None
) -> tuple[ClassColumns, float]:
    """Make the scoring pass where the class scores are; listed examples are fetched instead."""
    store = store_of(predictions)
    if store is None or examples is not None:
        return class_pass(predictions, weights, examples)
    return store.class_pass(predictions, weights)


def lazy_members(
    store: Store, shapes: Sequence[tuple[int, ...]], dtypes: Sequence[Any]
) -> tuple[Array, ...]:
    layouts = enumerate(zip(shapes, dtypes, strict=True))
    members = (
        StoredMember(shape, np.dtype(dtype), partial(_read, store, m, shape[0]), store)
        for m, (shape, dtype) in layouts
    )
    return cast("tuple[Array, ...]", tuple(members))


def arrays_in(value: Any) -> list[Any]:
    """Return the arrays of a stack (itself), a list or a dict."""
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def each_array(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to a stack, or to each array of a list or a dict."""
    results = [function(array) for array in arrays_in(value)]
    if isinstance(value, Mapping):
        return dict(zip(value, results, strict=True))
    return results if isinstance(value, list | tuple) else results[0]


def stand_in(array: Any) -> Array:
    """Return an array of this shape that takes no memory, for all checks but those of values."""
    return np.broadcast_to(np.float16(-1), tuple(array.shape))


def filled(outline: Predictions, store: Store, dtypes: Sequence[Any]) -> Predictions:
    """Replace the stand-ins of validated predictions with the members of a store."""
    members = lazy_members(store, [member.shape for member in outline.members], dtypes)
    heads = [member[:_ROWS_LOOKED_AT] for member in members]
    doubts = assemble(outline.names, outline.kinds, heads, None, None, None).warnings
    return dataclasses.replace(outline, members=members, warnings=outline.warnings + doubts)
