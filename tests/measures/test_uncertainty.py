"""Calibration, uncertainty and disagreement, against their definitions."""

import itertools

import numpy as np
from pytest import approx  # noqa: PT013
from scipy import special, stats

import pacdiag
from tests.helpers import noisy_logits
from tests.measures.definitions import RHO, assert_estimates


def test_calibration_uncertainty_and_disagreement():
    logits, labels = noisy_logits(examples=300)
    probs = special.softmax(logits, -1)
    mixture = np.tensordot(RHO, probs, 1)
    right, confidence = mixture.argmax(-1) == labels, mixture.max(-1)
    bins = [(k / 15 < confidence) & (confidence <= (k + 1) / 15) for k in range(15)]
    report = pacdiag.diagnose(logits, labels, weights=RHO, alpha=0.1)
    ece = sum(b.mean() * abs(right[b].mean() - confidence[b].mean()) for b in bins if b.any())
    assert report.calibration.ece == approx(ece)
    brier = ((mixture - np.eye(4)[labels]) ** 2).sum(-1)
    assert_estimates(report.calibration, accuracy=right, brier_score=brier)
    assert_estimates(
        report.uncertainty,
        total=stats.entropy(mixture, axis=-1),
        epistemic=RHO @ special.rel_entr(probs, mixture).sum(-1),
    )
    pairs = itertools.combinations(logits.argmax(-1), 2)
    assert report.disagreement == approx(np.mean([a != b for a, b in pairs]))


def test_regression_uncertainty_is_the_variance_of_the_mixture():
    result = pacdiag.uncertainty(pacdiag.score(means=[[0.0], [4.0]], scales=[1.0, 3.0]))
    assert (result.aleatoric, result.epistemic, result.total) == (5, 4, 9)


def test_identical_members_have_no_epistemic_uncertainty():
    logits = noisy_logits(members=1)[0].astype(np.float32).repeat(2, axis=0)
    assert pacdiag.uncertainty(pacdiag.score(logits)).epistemic == 0
