"""Which members matter, how many are needed, and where the Jensen gap comes from."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from scipy import stats

import pacdiag
from tests.helpers import noisy_logits
from tests.measures.example import FIRST, LABELS, LOGITS, RHO, SCORES, SECOND, TRUE

pytestmark = pytest.mark.usefixtures("several_tiles")


@pytest.mark.parametrize("loss", ["log", "zero_one"])
def test_leave_one_out(loss):
    result = pacdiag.leave_one_out(SCORES, loss)
    for m in range(5):
        rest = RHO * (np.arange(5) != m) / (1 - RHO[m])
        without, whole = (pacdiag.decompose(SCORES, loss, weights=w) for w in (rest, RHO))
        assert result.costs[m] == approx(without.ensemble_loss - whole.ensemble_loss)
    if loss == "log":
        change = np.log(RHO @ TRUE / (rest @ TRUE))
        assert_allclose(
            result.intervals[-1], stats.norm.interval(0.95, change.mean(), stats.sem(change))
        )


def test_a_member_far_behind_keeps_its_exact_loss():
    result = pacdiag.leave_one_out(pacdiag.score(log_likelihoods=[[-1.0], [-2001.0]]))
    assert result.costs == approx([2000 - math.log(2), -math.log(2)])


def test_the_size_curve_of_the_squared_loss_has_a_closed_form():
    scores = pacdiag.score(means=LOGITS[..., 0], labels=LOGITS[0, :, 1])
    parts, curve, k = pacdiag.decompose(scores), pacdiag.size_curve(scores), np.arange(1, 6)
    assert_allclose(curve.mean, parts.ensemble_loss + parts.diversity * (5 - k) / (4 * k))
    assert (curve.lowest[0], curve.highest[0]) == approx(
        (parts.member_losses.min(), parts.member_losses.max())
    )
    assert pacdiag.size_curve(scores, subsets=6).n_subsets == (5, 6, 6, 5, 1)


def test_pruning_chooses_on_one_half_and_scores_on_the_other():
    def loss(members, rows):
        return -np.log(TRUE[list(members)].mean(axis=0)[rows]).mean()

    result = pacdiag.prune(SCORES, tolerance=0.03)
    size, enough = len(result.members), 0.03 - np.log(RHO @ TRUE[:, FIRST]).mean()
    assert 1 < size < 5
    assert loss(result.members, FIRST) <= enough
    assert min(loss(fewer, FIRST) for fewer in itertools.combinations(range(5), size - 1)) > enough
    assert result.cost == approx(
        loss(result.members, SECOND) + np.log(RHO @ TRUE[:, SECOND]).mean()
    )
    assert not pacdiag.prune(pacdiag.score(*noisy_logits(members=40, examples=2000))).exhaustive


def test_gap_sources():
    gaps = np.log(RHO @ TRUE) - RHO @ np.log(TRUE)
    result = pacdiag.gap_sources(SCORES, largest=3)
    assert result.class_gaps == approx(np.bincount(LABELS, gaps) / np.bincount(LABELS))
    assert result.examples == tuple(np.argsort(-gaps)[:3])
    assert result.largest_share == approx(np.sort(gaps)[-3:].sum() / gaps.sum())
