"""A pass that hands over all members' log-probabilities, for work that has no pass of its own."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.passes.run import run_pass
from pacdiag.passes.tile import Tile
from pacdiag.predictions.predictions import Predictions

_T = TypeVar("_T")


def log_probs_pass(
    func: Callable[[Floats, slice], _T],
    predictions: Predictions,
    examples: Array | None = None,
    merge: Callable[[_T, _T], _T] | None = None,
) -> list[_T]:
    """Return ``func(log_probs, rows)`` for each tile, with [members, rows, classes] in float64.

    The values are not checked, so they must have been scored before.
    """
    n_members = len(predictions.names)

    def work(tile: Tile, rows: slice) -> _T:
        logs = np.empty((n_members, tile.size, tile.n_classes))
        for m, kind in enumerate(predictions.kinds):
            logs[m] = tile.read(m).T
            if kind == "probs":
                np.log(logs[m], out=logs[m])
        return func(normalised(logs), rows)

    return run_pass(work, predictions, examples, copies=n_members // 4, merge=merge)


def normalised(logits: Floats) -> Floats:
    """Return the log-softmax along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))
