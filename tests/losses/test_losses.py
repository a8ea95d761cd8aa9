"""Each shortcut of each loss, against mixing the members from scratch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pacdiag.losses.base import sharing_losses
from pacdiag.losses.log import LogLoss
from pacdiag.losses.registry import LOSSES, choose_loss
from pacdiag.numerics import tiling
from tests.losses.cases import CASES, MEMBERS, scores_of, slow_losses, slow_mean

WEIGHTS = {
    "equal": np.ones(MEMBERS),
    "small whole numbers": np.array([1, 2, 1, 3, 0, 1, 2]),
    "random": np.random.default_rng(1).random(MEMBERS),
    "one dominates": np.array([1e-30, 2e-30, 1, 0, 4e-30, 0, 0]),
}


@pytest.fixture(params=CASES)
def case(request, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_SIZE", 200)
    return request.param


def loss_on(scores):
    return choose_loss(None, LOSSES, scores).of(scores, "A test")


@pytest.mark.parametrize("name", WEIGHTS)
def test_the_ensemble_with_all_members_and_without_each(case, name):
    scores, weights = scores_of(case), WEIGHTS[name] / WEIGHTS[name].sum()
    loss = loss_on(scores)
    assert_allclose(loss.ensemble_losses(weights), slow_losses(scores, weights), atol=1e-12)
    assert_allclose(loss.terms(weights).ensemble_loss, slow_losses(scores, weights), atol=1e-12)
    expected = [slow_losses(scores, weights * keep) for keep in 1 - np.eye(MEMBERS)]
    assert_allclose(list(loss.losses_without_each(weights)), expected, atol=1e-12)


@pytest.mark.parametrize("tiny", [1e-250, 1e-321])
def test_leaving_out_the_member_that_bayes_weights_collapse_onto(case, tiny):
    scores, rest = scores_of(case), np.array([0, 3, 0, 1, 0, 0, 0])
    weights = np.eye(MEMBERS)[0] + tiny * rest
    losses = next(loss_on(scores).losses_without_each(weights))
    assert_allclose(losses, slow_losses(scores, rest), atol=1e-12)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_mean_losses_of_many_ensembles(case, grouped):
    scores = scores_of(case, grouped)
    loss, alone = loss_on(scores), np.eye(MEMBERS)
    assert_allclose(loss.mean_member_losses, [slow_mean(scores, row) for row in alone])
    candidates = np.vstack([alone, *(row / row.sum() for row in WEIGHTS.values())])
    assert_allclose(loss.mean_losses_at(candidates), [slow_mean(scores, w) for w in candidates])
    for kept in [3], [0, 5], [6, 1, 2], [1, 1, 4, 2]:
        expected = [slow_mean(scores, alone[[*kept, m]].sum(axis=0)) for m in range(MEMBERS)]
        assert_allclose(loss.mean_losses_adding_each(kept), expected)


def test_a_loss_is_shared_only_inside_the_block():
    scores = scores_of("likelihoods")
    with sharing_losses(scores):
        shared = LogLoss.of(scores, "A test")
        assert LogLoss.of(scores, "Another") is shared
    assert LogLoss.of(scores, "A test") is not shared
