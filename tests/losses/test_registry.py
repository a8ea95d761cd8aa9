"""The default loss, and what one registration gives a new loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import pacdiag
from pacdiag.losses.convex import ConvexLoss, select
from pacdiag.losses.registry import LOSSES, choose_loss, convex_losses
from pacdiag.numerics.solvers import Solution
from pacdiag.scoring.scores import column, grouping_of
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits()
MEANS, TARGETS = LOGITS[..., 0], LOGITS[0, :, 1]
TABLES = {
    "logits": pacdiag.score(LOGITS, LABELS),
    "votes": pacdiag.score(votes=LOGITS.argmax(-1), labels=LABELS),
    "means": pacdiag.score(means=MEANS, labels=TARGETS),
    "gaussians": pacdiag.score(means=MEANS, scales=1.0, labels=TARGETS),
}


@pytest.mark.parametrize(
    ("kinds", "default"),
    [
        (["logits"], "log"),
        (["votes"], "zero_one"),
        (["means"], "squared"),
        (["gaussians"], "log"),
        (["logits", "votes"], "zero_one"),
        (["gaussians", "means"], "squared"),
    ],
)
def test_the_default_is_the_first_loss_that_suits_every_table(kinds, default):
    assert choose_loss(None, LOSSES, *(TABLES[kind] for kind in kinds)).name == default


def test_a_loss_that_is_no_choice_is_refused():
    with refused("bad_option", option="loss"):
        choose_loss("zero_one", convex_losses(), TABLES["votes"])


class AbsoluteLoss(ConvexLoss):
    name, title, label = "absolute", "The absolute loss", "absolute error"
    unit, predictor, relative_tolerance = "label units", "mean", True

    def __init__(self, residuals, grouping):
        self._residuals, self.grouping, self.n_members = residuals, grouping, len(residuals)

    @staticmethod
    def suits(scores):
        return scores.kind == "means"

    @classmethod
    def read(cls, scores, needed_for):
        means = column(scores, "means", needed_for)
        return cls(column(scores, "labels", needed_for) - means, grouping_of(scores))

    @property
    def averaged(self):
        return self._residuals

    def loss_of(self, averages, rows):
        return abs(averages)

    def best_weights(self, rows=None):
        residuals, emphasis = select(self._residuals, rows), self.emphasis(rows)
        size, n = residuals.shape
        equations = np.block(
            [[residuals.T, np.eye(n), -np.eye(n)], [np.ones(size), np.zeros(2 * n)]]
        )
        costs = np.append(np.zeros(size), np.tile(np.ones(n) if emphasis is None else emphasis, 2))
        return Solution(linprog(costs, A_eq=equations, b_eq=np.eye(n + 1)[n]).x[:size], 0.0)


def test_one_registration_gives_a_new_loss_to_every_measure(monkeypatch):
    monkeypatch.setitem(LOSSES, "absolute", AbsoluteLoss)
    scores = TABLES["means"]

    def error(members):
        return abs(MEANS[members].mean(axis=0) - TARGETS).mean()

    whole, alone = error([0, 1, 2]), np.mean([error([m]) for m in range(3)])
    parts = pacdiag.decompose(scores, "absolute")
    assert_allclose([parts.ensemble_loss, parts.jensen_gap], [whole, alone - whole])
    costs = [error(rest) - whole for rest in ([1, 2], [0, 2], [0, 1])]
    assert_allclose(pacdiag.leave_one_out(scores, "absolute").costs, costs)
    assert_allclose(pacdiag.size_curve(scores, "absolute").mean[[0, -1]], [alone, whole])
    assert pacdiag.fit_weights(scores, loss="absolute").ensemble_loss < whole
    assert pacdiag.prune(scores, "absolute").loss == "absolute"
    assert pacdiag.gap_sources(scores, "absolute").example_gaps[0] > alone - whole
    with refused("no_regime_test"):
        pacdiag.regime_test(scores, loss="absolute")
    assert pacdiag.decompose(scores).loss == "squared"
