"""How the members differ, against SciPy and scikit-learn."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from scipy import spatial, stats

import pacdiag
from tests.helpers import refused
from tests.measures.example import LOGITS, PROBS, SCORES, WRONG

pytestmark = pytest.mark.usefixtures("several_tiles")


def q_statistic(i, j):
    odds = stats.contingency.odds_ratio(
        stats.contingency.crosstab(WRONG[i], WRONG[j]).count, kind="sample"
    )
    return (odds.statistic - 1) / (odds.statistic + 1)


@pytest.mark.parametrize(
    ("measure", "pair"),
    [
        ("disagreement", lambda i, j: spatial.distance.hamming(*LOGITS[[i, j]].argmax(-1))),
        ("double_fault", lambda i, j: (WRONG[i] & WRONG[j]).mean()),
        ("error_correlation", lambda i, j: np.corrcoef(WRONG[[i, j]])[0, 1]),
        ("q_statistic", q_statistic),
        ("kl", lambda i, j: stats.entropy(PROBS[i], PROBS[j], axis=1).mean()),
    ],
)
def test_pairwise_measures(measure, pair):
    result, pairs = pacdiag.diversity(SCORES, measure), list(itertools.permutations(range(5), 2))
    assert [result.matrix[p] for p in pairs] == approx([pair(*p) for p in pairs])
    assert result.mean == approx(np.mean([pair(*p) for p in pairs]))


def test_pairwise_edge_cases():
    hard = pacdiag.score(probs=[[[1.0, 0.0]], [[0.5, 0.5]]], labels=[0])
    assert pacdiag.diversity(hard, "kl").to_dict()["matrix"] == [[0, math.log(2)], ["inf", 0]]
    assert pacdiag.diversity(hard, "q_statistic").mean is None
    gaussians = pacdiag.score(means=[[0.0], [1.0]], scales=[1.0, 2.0])
    expected = stats.norm.expect(lambda x: stats.norm.logpdf(x) - stats.norm.logpdf(x, 1, 2))
    assert pacdiag.diversity(gaussians, "kl").matrix[0, 1] == approx(expected)
    means = pacdiag.score(means=LOGITS[..., 0], labels=LOGITS[0, :, 1])
    expected = np.corrcoef(LOGITS[..., 0] - LOGITS[0, :, 1])
    assert_allclose(pacdiag.diversity(means, "error_correlation").matrix, expected)
    with refused("too_few_members"):
        pacdiag.diversity(pacdiag.score(LOGITS[:1]))


def test_the_limit_curves_are_those_of_spoilt_and_independent_members():
    rng, n = np.random.default_rng(0), 200_000
    base, independent = ((rng.random(n) < error) * rng.integers(1, 5, n) for error in (0.2, 0.35))
    spoilt = np.where(rng.random(n) < 0.3, rng.integers(5, size=n), base)
    votes = [spoilt, base, independent]
    result = pacdiag.normalised_diversity(pacdiag.score(votes=votes, labels=0 * base, classes=5))
    lower, upper = result.limits(result.accuracies)
    assert result.base == 1
    assert result.diversities == approx([lower[0], 0, upper[2]], abs=0.01)


@pytest.mark.parametrize("kind", ["logits", "votes", "means"])
def test_pca(kind):
    decomposition = pytest.importorskip("sklearn.decomposition")
    given, features = {
        "logits": (LOGITS, PROBS),
        "votes": (LOGITS.argmax(-1), np.eye(4)[LOGITS.argmax(-1)]),
        "means": (LOGITS[..., 0], LOGITS[..., 0]),
    }[kind]
    result, pca = (
        pacdiag.embed(pacdiag.score(**{kind: given})),
        decomposition.PCA(2, svd_solver="full"),
    )
    expected = pca.fit_transform(features.reshape(5, -1) / math.sqrt(200))
    assert_allclose(abs(result.coordinates), abs(expected), atol=1e-9)
    assert_allclose(result.explained, pca.explained_variance_ratio_)


def test_tsne_keeps_the_checkpoints_of_a_run_together():
    pytest.importorskip("sklearn")
    noise = 0.1 * np.random.default_rng(0).normal(size=(18, 200, 4))
    points = pacdiag.embed(pacdiag.score(LOGITS[:3].repeat(6, axis=0) + noise), "tsne").coordinates
    nearest = spatial.KDTree(points).query(points, 6)[1]
    assert (nearest // 6 == np.arange(18)[:, None] // 6).all()


def test_pca_of_more_members_than_examples():
    means = np.random.default_rng(0).normal(size=(40, 6)) * np.arange(1, 7)
    left, values, _ = np.linalg.svd((means - means.mean(axis=0)) / math.sqrt(6))
    result = pacdiag.embed(pacdiag.score(means=means))
    assert_allclose(abs(result.coordinates), abs(left[:, :2] * values[:2]), atol=1e-12)
    assert_allclose(result.explained, values[:2] ** 2 / (values**2).sum())
    assert_allclose(result.coordinates.max(axis=0), abs(result.coordinates).max(axis=0))
    assert not pacdiag.embed(pacdiag.score(means=np.ones((40, 6)))).coordinates.any()


def test_pca_of_members_that_are_all_equally_far_apart():
    for size in range(3, 60):  # which sizes are hard depends on rounding
        result = pacdiag.embed(pacdiag.score(means=np.eye(size)))
        assert_allclose(result.explained, [1 / (size - 1)] * 2)
        assert_allclose(result.coordinates.T @ result.coordinates, np.eye(2) / size, atol=1e-12)
