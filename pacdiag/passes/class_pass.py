"""The pass over a [members, examples, classes] block."""

from dataclasses import dataclass

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.numerics.mixing import TIE, errors_of
from pacdiag.passes.tile import Tile, map_class_tiles
from pacdiag.predictions.predictions import Predictions


@dataclass(frozen=True)
class ClassColumns:
    """The pass's output, under the names that `Scores` gives it."""

    log_likelihoods: Floats | None
    predicted: Array
    confidence: Floats
    entropy: Floats
    mixture_predicted: Array
    mixture_confidence: Floats
    mixture_entropy: Floats
    mixture_brier: Floats | None


def class_pass(
    predictions: Predictions, weights: Floats, examples: Array | None = None
) -> tuple[ClassColumns, float]:
    """Score all examples, or those listed, reading each value once.

    Also returns the largest distance from 1 of a row of probabilities before renormalising.
    """
    n = predictions.n_examples if examples is None else len(examples)
    shape, labelled = (len(weights), n), predictions.labels is not None
    out = ClassColumns(
        log_likelihoods=np.empty(shape) if labelled else None,
        predicted=np.empty(shape, np.int32),
        confidence=np.empty(shape),
        entropy=np.empty(shape),
        mixture_predicted=np.empty(n, np.int32),
        mixture_confidence=np.empty(n),
        mixture_entropy=np.empty(n),
        mixture_brier=np.empty(n) if labelled else None,
    )

    def work(tile: Tile, rows: slice) -> float:
        drift = 0.0
        for scored in tile.score(weights):
            out.predicted[scored.members, rows] = scored.predicted
            out.confidence[scored.members, rows] = scored.confidence
            out.entropy[scored.members, rows] = scored.entropy
            if out.log_likelihoods is not None:
                out.log_likelihoods[scored.members, rows] = scored.log_likelihoods
            drift = max(drift, scored.drift)

        probs, logs = tile.buffer("mixture"), tile.buffer("mass")
        out.mixture_predicted[rows], peak = tile.top(probs, TIE)
        out.mixture_confidence[rows] = np.minimum(peak, 1)
        np.log(np.add(probs, np.finfo(np.float64).tiny, out=logs), out=logs)
        out.mixture_entropy[rows] = np.maximum(-np.einsum("ki,ki->i", probs, logs), 0)
        if out.mixture_brier is not None:
            tile.flat(probs)[tile.at_label] -= 1
            out.mixture_brier[rows] = np.einsum("ki,ki->i", probs, probs)
        return drift

    return out, max(map_class_tiles(work, predictions, examples))


def mixture_probabilities(predictions: Predictions, weights: Floats) -> Floats:
    """Return the mixture itself, [examples, classes]."""
    assert predictions.n_classes is not None
    out = np.empty((predictions.n_examples, predictions.n_classes))

    def work(tile: Tile, rows: slice) -> None:
        for _ in tile.score(weights):
            pass
        out[rows] = np.minimum(tile.buffer("mixture").T, 1)

    map_class_tiles(work, predictions)
    return out


def mixture_errors(predictions: Predictions, candidates: Floats) -> Array:
    """Count the errors of the mixture at each row of ``candidates``, [candidates, members]."""
    labels = predictions.labels
    assert labels is not None

    def work(tile: Tile, rows: slice) -> Array:
        probs = np.array([tile.probabilities(m).T for m in range(candidates.shape[1])])
        return errors_of(np.tensordot(candidates, probs, 1), labels[rows])

    copies = sum(candidates.shape) // 8
    return np.asarray(np.sum(map_class_tiles(work, predictions, copies=copies), axis=0))
