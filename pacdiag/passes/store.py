"""``Store``: class scores that stay where they are, on a GPU, on a cluster or in many files.

A store makes the scoring pass where the scores live. Any other pass reads them through a
`StoredMember`, a few rows at a time, and need not know that they are elsewhere.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from pacdiag._types import Array
from pacdiag.passes.columns import ClassColumns
from pacdiag.passes.pool import Pool
from pacdiag.predictions.lazy import RowReader, index_rows
from pacdiag.predictions.predictions import Predictions


class Store(ABC):
    """All members' class scores, somewhere other than in this process's arrays."""

    @abstractmethod
    def fetch(self, m: int, rows: Array) -> Array:
        """Return some rows of member m."""

    @abstractmethod
    def score(self, predictions: Predictions, pool: Pool, out: ClassColumns) -> list[float]:
        """Fill ``out`` as `class_pass` would for a linear pool, and return each part's drift."""

    def forget(self) -> None:  # noqa: B027 (optional)
        """Drop any copies, so that the next rows come from the source."""


@dataclass(frozen=True, eq=False)
class StoredMember(RowReader):
    store: Store


def stored_members(
    store: Store, shapes: Sequence[tuple[int, ...]], dtypes: Sequence[Any]
) -> tuple[Array, ...]:
    """Return members that read from a store, typed as the arrays that they stand in for."""
    members = []
    for m, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True)):
        read = partial(index_rows, partial(store.fetch, m), shape[0])
        members.append(StoredMember(shape, np.dtype(dtype), read, store))
    return cast("tuple[Array, ...]", tuple(members))


def store_of(predictions: Predictions) -> Store | None:
    first: object = predictions.members[0]
    return first.store if isinstance(first, StoredMember) else None
