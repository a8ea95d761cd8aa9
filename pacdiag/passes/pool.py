"""``Pool``: how the members' class scores become one prediction."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from pacdiag._types import Array, Floats, read_only
from pacdiag.passes.tile import Tile
from pacdiag.predictions.lazy import read_by_rows
from pacdiag.predictions.predictions import Predictions

Rule = Literal["linear", "log"]


@dataclass(frozen=True, eq=False)
class Pool:
    """A weight for each member, and the rule that applies them to the probabilities ``p[m]``.

    - ``"linear"`` predicts ``sum_m weights[m] p[m]``. The weights sum to 1.
    - ``"log"`` predicts ``softmax(sum_m weights[m] ln p[m])``. The weights are at least 0, and
      their sum acts as an inverse temperature.
    """

    weights: Floats
    rule: Rule = "linear"

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", read_only(np.array(self.weights, np.float64)))


def as_mixture(predictions: Predictions, pool: Pool) -> tuple[Predictions, Pool]:
    """Return members and a linear pool of them that predicts what ``pool`` does.

    The decomposition and the bounds hold only for a linear pool, so any other becomes a single
    member, named after its rule. That member's rows are computed whenever a pass reads them,
    wherever the class scores are, so a new rule needs only an entry in `_LOGITS_BY_RULE`.
    """
    if pool.rule == "linear":
        return predictions, pool
    assert predictions.n_classes is not None
    shape = predictions.n_examples, predictions.n_classes
    masks = predictions.out_of_bag
    if masks is not None:  # an example is new to the pool if it is new to every member used
        masks = read_only(np.array([masks[pool.weights > 0].all(axis=0)]))
    pooled = dataclasses.replace(
        predictions,
        names=(f"{pool.rule} pool",),
        kinds=("logits",),
        members=(read_by_rows(shape, np.float64, partial(_pooled_rows, predictions, pool)),),
        out_of_bag=masks,
    )
    return pooled, Pool(np.ones(1))


def _pooled_rows(predictions: Predictions, pool: Pool, rows: Array) -> Floats:
    with np.errstate(all="ignore"):  # ln 0 = -inf is an ordinary value
        return _LOGITS_BY_RULE[pool.rule](Tile(predictions, rows, {}), pool.weights).T


def _log_rule(tile: Tile, weights: Floats) -> Floats:
    logits = np.zeros_like(tile.buffer("mixture"))
    for m, weight in enumerate(weights):
        log_scores = tile.checked_log_scores(m)
        if weight > 0:  # a member that is not used rules out no class
            logits += weight * log_scores
    return logits


#: Each rule other than the linear one returns the pool's logits on a tile, [classes, rows].
_LOGITS_BY_RULE: dict[Rule, Callable[[Tile, Floats], Floats]] = {"log": _log_rule}
