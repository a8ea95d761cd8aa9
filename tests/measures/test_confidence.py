"""Reliability, temperatures, coverage and the detection of unfamiliar inputs."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from scipy import optimize, special, stats

import pacdiag
from tests.helpers import noisy_logits, refused
from tests.measures.example import (
    FIRST,
    LABELS,
    LOGITS,
    MIXTURE,
    PROBS,
    RHO,
    SCORES,
    SECOND,
)

pytestmark = pytest.mark.usefixtures("several_tiles")


@pytest.mark.parametrize(
    ("binning", "strategy"), [("equal_width", "uniform"), ("equal_mass", "quantile")]
)
def test_reliability(binning, strategy):
    curve = pytest.importorskip("sklearn.calibration").calibration_curve
    right = MIXTURE.argmax(-1) == LABELS
    accuracy, confidence = curve(right, MIXTURE.max(-1), n_bins=8, strategy=strategy)
    result = pacdiag.reliability(SCORES, bins=8, binning=binning)
    assert_allclose([result.accuracy, result.confidence], [accuracy, confidence])
    ece = np.average(abs(accuracy - confidence), weights=result.counts)
    assert result.ece == pacdiag.calibration(SCORES, bins=8, binning=binning).ece == approx(ece)
    for n, share, interval in zip(result.counts, accuracy, result.intervals, strict=True):
        assert_allclose(interval, stats.binomtest(round(n * share), n).proportion_ci(), atol=1e-9)


def test_class_wise_ece_is_the_mean_of_one_against_the_rest():
    def ece(probs):
        tables = (pacdiag.score(probs=[probs[:, k]], labels=k == LABELS) for k in range(4))
        return np.mean([pacdiag.calibration(t, definition="positive_class").ece for t in tables])

    result = pacdiag.calibration(SCORES, definition="class_wise")
    assert [result.ece, *result.member_eces] == approx([ece(MIXTURE), *map(ece, PROBS)])


@pytest.mark.parametrize("scaled", ["pooled", "members"])
def test_temperature_scaling(scaled):
    def loss(probs, rows):
        return -np.log(probs[rows, LABELS[rows]]).mean()

    def fitted(logits):
        objective = lambda t: loss(special.softmax(logits / t, -1), FIRST)  # noqa: E731
        return optimize.minimize_scalar(objective, bounds=(0.05, 20), options={"xatol": 1e-9}).x

    logits, weights = (np.log(MIXTURE)[None], [1]) if scaled == "pooled" else (LOGITS, RHO)
    temperatures = np.array([fitted(each) for each in logits])
    after = np.tensordot(weights, special.softmax(logits / temperatures[:, None, None], -1), 1)
    result = pacdiag.temperature_scaling(SCORES, scaled)
    assert result.temperatures == approx(temperatures, rel=1e-4)
    assert (result.loss_before, result.loss_after) == approx(
        (loss(MIXTURE, SECOND), loss(after, SECOND)), rel=1e-4
    )
    table = pacdiag.score(probs=[after[SECOND]], labels=LABELS[SECOND])
    assert result.ece_after == approx(pacdiag.calibration(table).ece, abs=1e-4)
    with refused("not_held_out", option="test"):
        pacdiag.temperature_scaling(SCORES, test=SCORES)


def test_coverage():
    right = (MIXTURE.argmax(-1) == LABELS)[np.argsort(-MIXTURE.max(-1))]
    result, expected = pacdiag.coverage(SCORES), right.cumsum() / np.arange(1, 201)
    assert_allclose([*result.accuracy, result.area], [*expected, expected.mean()])


def test_auroc_with_ties():
    other = np.concatenate([0.7 * noisy_logits(5, 80, seed=1)[0], LOGITS[:, :40]], axis=1)
    probs = special.softmax(np.concatenate([LOGITS, other], axis=1), -1)
    total = stats.entropy(np.tensordot(RHO, probs, 1), axis=-1)
    result = pacdiag.ood_detection(SCORES, pacdiag.score(other))
    for auroc, values in [
        (result.total_auroc, total),
        (result.epistemic_auroc, total - RHO @ stats.entropy(probs, axis=-1)),
    ]:
        expected = stats.mannwhitneyu(values[200:].round(10), values[:200].round(10)).statistic
        assert auroc == approx(expected / (120 * 200), abs=1e-3)


def test_the_auroc_interval_covers():
    rng, truth = np.random.default_rng(0), stats.norm.cdf(1 / math.sqrt(2))

    def table(shift, n):
        return pacdiag.score(means=np.zeros((1, n)), scales=np.exp(rng.normal(shift, 1, (1, n))))

    ends = np.array(
        [
            pacdiag.ood_detection(table(0, 200), table(1, 100)).total_auroc_interval
            for _ in range(400)
        ]
    )
    missed = ((truth < ends[:, 0]) | (ends[:, 1] < truth)).sum()
    assert stats.binomtest(int(missed), 400, 0.05).pvalue > 0.001
