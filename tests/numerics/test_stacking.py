"""The cross-validation fits that share their passes, against fitting each fold from scratch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pacdiag
from pacdiag.numerics import tiling
from pacdiag.numerics.stacking import best_mixture, best_mixtures_without

FOLDS = np.random.default_rng(0).permutation(3000) % 5


def ratios_of(members, spread=1.0):
    skills = np.linspace(0, spread, members)[:, None]
    table = np.exp(np.random.default_rng(1).normal(size=(members, len(FOLDS))) - skills)
    return table / table.max(axis=0)


def shared_fits(ratios, emphasis=None):
    return best_mixtures_without(FOLDS, ratios, emphasis, best_mixture(ratios, emphasis).weights)


@pytest.mark.parametrize(("members", "spread"), [(2, 0.1), (10, 0.1), (10, 3), (40, 1)])
@pytest.mark.parametrize("grouped", [False, True])
def test_each_fold_gets_its_optimum(members, spread, grouped, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_SIZE", 7000)
    ratios = ratios_of(members, spread)
    emphasis = np.random.default_rng(2).uniform(0.2, 2, len(FOLDS)) if grouped else None
    for fold, solution in enumerate(shared_fits(ratios, emphasis)):
        rows = fold != FOLDS
        expected = best_mixture(ratios[:, rows], emphasis[rows] if grouped else None)
        assert solution.gap < 1e-10
        assert_allclose(solution.weights, expected.weights, atol=1e-7)


def test_a_fold_whose_optimum_is_not_unique_is_left_to_a_cold_start():
    """Two members differ on fold 0 alone, so a warm start would carry that fold's answer."""
    ratios = ratios_of(3)
    ratios[1] = ratios[0] * np.where(FOLDS == 0, 0.1, 1)
    solutions = shared_fits(ratios / ratios.max(axis=0))
    assert [solution is None for solution in solutions] == [True, False, False, False, False]


@pytest.mark.parametrize("case", ["plain", "rescuer", "twins"])
def test_the_cross_validated_gain_is_that_of_five_separate_fits(case):
    table = np.log(ratios_of(4))
    if case == "rescuer":  # a poor member, which only one example needs
        table[3] -= 8
        table[:3, 17] = -60
    if case == "twins":  # only one example says which is better, so its fold must not know
        table = table[[0, 0]]
        table[0, 17] -= 20
    order, gains = np.random.default_rng(0).permutation(table.shape[1]), []
    for held in np.array_split(order, 5):
        rest = np.delete(table, held, axis=1)
        weights = pacdiag.fit_weights(pacdiag.score(log_likelihoods=rest)).weights
        best = rest.mean(axis=1).argmax()
        gains.extend(np.log(weights @ np.exp(table[:, held])) - table[best, held])
    result = pacdiag.regime_test(pacdiag.score(log_likelihoods=table))
    assert result.cross_validated_gain == pytest.approx(np.mean(gains), abs=1e-8)
