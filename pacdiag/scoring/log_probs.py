"""Another pass over the class scores behind a table, for measures that are asked for seldom."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pacdiag._types import Floats
from pacdiag.passes.tile import Tile, map_class_tiles
from pacdiag.scoring.scores import Scores, source

_T = TypeVar("_T")


def revisit(scores: Scores, work: Callable[[Floats, slice], _T], purpose: str) -> list[_T]:
    """Call ``work(log_probs, rows)`` on tiles of [members, examples, classes], in order."""
    predictions = source(scores, purpose)

    def run(tile: Tile, rows: slice) -> _T:
        logs = np.empty((scores.n_members, tile.size, tile.n_classes))
        for m, kind in enumerate(predictions.kinds):
            logs[m] = tile.read(m).T
            if kind == "probs":
                np.log(logs[m], out=logs[m])
        return work(normalised(logs), rows)

    return map_class_tiles(run, predictions, scores._rows, copies=scores.n_members // 4)


def normalised(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def mixture(scores: Scores, purpose: str) -> Floats:
    """Return the mixture's probabilities, [examples, classes]."""
    parts = revisit(scores, lambda logs, _: np.tensordot(scores.weights, np.exp(logs), 1), purpose)
    return np.concatenate(parts)
