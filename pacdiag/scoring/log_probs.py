"""Another pass over the class scores behind a table, for measures that are asked for seldom."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pacdiag._types import Floats
from pacdiag.passes.tile import Tile, map_class_tiles
from pacdiag.scoring.scores import Scores, source

_T = TypeVar("_T")


def map_log_probs(
    func: Callable[[Floats, slice], _T], scores: Scores, *, needed_for: str
) -> list[_T]:
    """Return ``func(log_probs, rows)`` for each tile of examples, in row order.

    ``log_probs`` has shape (n_members, n_rows, n_classes). This reads every logit again, so it
    raises `Unavailable` for scores that were loaded or accumulated.
    """
    predictions = source(scores, needed_for)

    def run(tile: Tile, rows: slice) -> _T:
        logs = np.empty((scores.n_members, tile.size, tile.n_classes))
        for m, kind in enumerate(predictions.kinds):
            logs[m] = tile.read(m).T
            if kind == "probs":
                np.log(logs[m], out=logs[m])
        return func(normalised(logs), rows)

    return map_class_tiles(run, predictions, scores._rows, copies=scores.n_members // 4)


def normalised(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def mixture(scores: Scores, purpose: str) -> Floats:
    """Return the mixture's probabilities, [examples, classes]."""
    parts = map_log_probs(
        lambda logs, _: np.tensordot(scores.weights, np.exp(logs), 1), scores, needed_for=purpose
    )
    return np.concatenate(parts)
