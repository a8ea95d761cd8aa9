"""Another pass over the class scores behind a table, for measures that are asked for seldom."""

import operator
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pacdiag._types import Floats
from pacdiag.passes.log_probs import log_probs_pass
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
    return log_probs_pass(func, predictions, scores._rows)


def sum_over_log_probs(
    func: Callable[[Floats, slice], Floats], scores: Scores, *, needed_for: str
) -> Floats:
    """Return the sum of what `map_log_probs` returns, without keeping each tile's part."""
    (total,) = log_probs_pass(func, source(scores, needed_for), scores._rows, merge=operator.add)
    return np.asarray(total)


def mixture(scores: Scores, purpose: str) -> Floats:
    """Return the mixture's probabilities, [examples, classes]."""
    parts = map_log_probs(
        lambda logs, _: np.tensordot(scores.weights, np.exp(logs), 1), scores, needed_for=purpose
    )
    return np.concatenate(parts)
