"""Temperatures and the highest likelihood, against SciPy, with and without the kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from pacdiag.passes import temperature
from pacdiag.passes.moments import evaluate
from pacdiag.passes.temperature import fit_temperatures, tempered
from tests.same_scores import predictions_of, unequal_members

narrow_and_wide = pytest.mark.parametrize("classes", [7, 101])


@pytest.fixture(params=["numpy", "compiled"])
def _both_paths(request, monkeypatch):
    if request.param == "compiled":
        pytest.importorskip("numba")
    monkeypatch.setenv("PACDIAG_COMPILED", "1" if request.param == "compiled" else "0")


def log_likelihoods(member, labels, t):
    return special.log_softmax(member.astype(np.float64) / t, -1)[np.arange(len(labels)), labels]


def best_by_scipy(member, labels):
    """Return the best temperature and its summed log-likelihood."""

    def loss(t):
        return -log_likelihoods(member, labels, t).sum()

    inside = optimize.minimize_scalar(loss, bounds=(0.01, 100), options={"xatol": 1e-9}).x
    best = min(inside, 0.01, 100, key=loss)
    return best, -loss(best)


@narrow_and_wide
@pytest.mark.usefixtures("_both_paths")
@pytest.mark.parametrize("examples", [700, 12_000])  # the larger starts from a rough fit
def test_temperatures_against_scipy(classes, examples):
    logits, labels = unequal_members(classes, examples // (1 if classes == 7 else 7))
    best, highests = np.array([best_by_scipy(member, labels) for member in logits]).T
    predictions, rows = predictions_of(logits, labels), np.arange(len(labels))
    assert_allclose(fit_temperatures(predictions, rows), best, rtol=2e-6)
    for start in 1.0, 1.02, 5.0:
        table, highest = tempered(predictions, rows, start * best)
        expected = list(map(log_likelihoods, logits, [labels] * 4, start * best))
        assert_allclose(table, expected, rtol=3e-7, atol=3e-7)
        assert highest == pytest.approx(highests.max(), abs=1e-4, rel=3e-8)


@narrow_and_wide
@pytest.mark.usefixtures("_both_paths")
def test_the_derivatives_against_differences(classes):
    logits, labels = unequal_members(classes)
    rows = np.arange(len(labels))[::-2]
    (point,) = evaluate(predictions_of(logits, labels), rows, [2], [0.8])
    offsets = np.linspace(-0.02, 0.02, 9)
    values = [log_likelihoods(logits[2, rows], labels[rows], 1 / (0.8 + t)).sum() for t in offsets]
    series = np.polynomial.polynomial.polyfit(offsets, values, 6)[:4] * [1, 1, 2, 6]
    assert_allclose([point.value, point.slope, point.curvature, point.third], series, rtol=1e-4)

    wide = logits[2, rows].astype(np.float64)
    probs = special.softmax(0.8 * wide, -1)
    variances = (probs * wide**2).sum(-1) - (probs * wide).sum(-1) ** 2
    assert point.spread == pytest.approx(np.average(np.ptp(wide, axis=-1), weights=variances), 1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_the_ceiling_is_above_the_maximum(seed):
    rng = np.random.default_rng(seed)
    logits, labels = rng.normal(size=(1, 30, 3)), rng.integers(3, size=30)
    logits[0, np.arange(30), labels] += 1
    logits *= 3 ** rng.uniform(-1, 1, (30, 1)) if seed % 2 else 1  # examples of unequal ranges
    best, highest = best_by_scipy(logits[0], labels)
    inverses = np.geomspace(0.5, 2, 40) / best
    points = evaluate(predictions_of(logits, labels), np.arange(30), [0] * 40, inverses)
    searches = list(map(temperature._Search, points))
    assert any(search.reach < 0.9 for search in searches)
    assert all(search.ceiling() >= highest for search in searches)


@pytest.mark.parametrize("seed", range(60))
def test_the_highest_likelihood_is_a_tight_upper_bound(seed):
    """With heavy tails, masks, near ties, and best temperatures at the ends of the range."""
    rng = np.random.default_rng(seed)
    labels, rows = rng.integers(5, size=200), np.arange(200)
    logits = rng.standard_t(3, size=(3, 200, 5))
    logits[:, rows, labels] += rng.choice([-1, 0, 2, 30])
    logits[1] = logits[0] + 0.001 * logits[1]
    logits *= 10 ** rng.uniform(-2.5, 2, (3, 1, 1))
    if seed % 3 == 0:
        logits[:, rows[::4], labels[::4] - 1] = -1e9
    best, highests = np.array([best_by_scipy(member, labels) for member in logits]).T
    starts = (best * np.exp(0.1 * rng.normal(size=3))).clip(0.01, 100)
    _, highest = tempered(predictions_of(logits, labels), rows, starts)
    assert -1e-9 <= highest - highests.max() <= 1e-5


def test_examples_that_mislead_the_rough_fit():
    logits, labels = unequal_members(101, 1600)
    labels[::8] = logits[1, ::8].argmax(-1)
    labels[1::8] = 0
    expected = [best_by_scipy(member, labels)[0] for member in logits]
    assert_allclose(
        fit_temperatures(predictions_of(logits, labels), np.arange(1600)), expected, 2e-6
    )


@narrow_and_wide
@pytest.mark.usefixtures("_both_paths")
def test_threads_change_no_bit(classes, monkeypatch):
    monkeypatch.setattr("pacdiag.numerics.tiling.TILE_SIZE", 150 * classes)
    predictions, rows = predictions_of(*unequal_members(classes, 1500)), np.arange(1500)
    results = []
    for threads in "13":
        monkeypatch.setenv("PACDIAG_THREADS", threads)
        temperatures = fit_temperatures(predictions, rows)
        results.append((temperatures, *tempered(predictions, rows, 1.1 * temperatures)))
    for one, three in zip(*results, strict=True):
        assert_array_equal(one, three)
