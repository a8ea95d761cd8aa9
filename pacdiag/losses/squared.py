"""The squared error of the members' weighted mean."""

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.losses.base import Terms
from pacdiag.losses.convex import ConvexLoss, Evidence, select
from pacdiag.numerics.evidence import squared_p_value
from pacdiag.numerics.grouping import Grouping
from pacdiag.numerics.mixing import active
from pacdiag.numerics.solvers import Solution, least_squares
from pacdiag.numerics.tiling import per_example, weighted
from pacdiag.scoring.scores import Scores, column, grouping_of


class SquaredLoss(ConvexLoss):
    """The ensemble's residual is the weighted average of its members' residuals."""

    name = "squared"
    title = "The squared loss"
    label = "squared error"
    unit = "label units²"
    predictor = "mean"
    relative_tolerance = True

    def __init__(self, residuals: Floats, grouping: Grouping) -> None:
        self._residuals, self.grouping, self.n_members = residuals, grouping, len(residuals)

    @staticmethod
    def suits(scores: Scores) -> bool:
        return scores.kind == "means"

    @classmethod
    def read(cls, scores: Scores, needed_for: str) -> "SquaredLoss":
        grouping, means = grouping_of(scores), column(scores, "means", needed_for)
        return cls(column(scores, "labels", needed_for) - means, grouping)

    @property
    def averaged(self) -> Floats:
        return self._residuals

    def loss_of(self, averages: Floats, rows: slice | Array) -> Floats:
        return np.square(averages)

    def terms(self, weights: Floats) -> Terms:
        def split(tile: Floats) -> list[Floats]:
            tile, used = active(tile, weights)
            offsets = tile - tile[0]  # exactly 0 for identical members
            centre = weighted(used, offsets)
            variance = weighted(used, (offsets - centre) ** 2)
            ensemble = (tile[0] + centre) ** 2
            return [ensemble + variance, ensemble, variance]

        gibbs, ensemble, variance = per_example(split, self._residuals)
        return Terms(gibbs, ensemble, variance, variance, variance)

    def best_weights(self, rows: Array | None = None) -> Solution:
        return least_squares(select(self._residuals, rows), self.emphasis(rows))

    def evidence(self, prior: Floats) -> Evidence:
        return Evidence(squared_p_value(self._residuals, self.grouping))
