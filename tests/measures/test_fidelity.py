"""Distances between predictive distributions."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import pacdiag
from tests.helpers import refused
from tests.measures.example import LABELS, LOGITS, MIXTURE, PROBS, RHO, SCORES

pytestmark = pytest.mark.usefixtures("several_tiles")


def test_fidelity_for_classes():
    result = pacdiag.fidelity(SCORES, pacdiag.score(probs=PROBS[:1]))
    assert result.agreement == (MIXTURE.argmax(-1) == PROBS[0].argmax(-1)).mean()
    assert result.total_variation == approx(abs(MIXTURE - PROBS[0]).sum(-1).mean() / 2)
    with refused("other_examples", field="labels", saying="the reference"):
        pacdiag.fidelity(SCORES, pacdiag.score(LOGITS[:, ::-1], LABELS[::-1]))


def test_wasserstein():
    ours, theirs = LOGITS[..., 0], LOGITS[:3, :, 1]
    result = pacdiag.fidelity(pacdiag.score(means=ours, weights=RHO), pacdiag.score(means=theirs))
    expected = [
        stats.wasserstein_distance(a, b, RHO) for a, b in zip(ours.T, theirs.T, strict=True)
    ]
    assert result.wasserstein == approx(np.mean(expected))

    first, second = (
        pacdiag.score(means=[[-1.0], [2.0]], scales=[0.5, 1]),
        pacdiag.score(means=[[0.0]], scales=2),
    )
    x = np.linspace(-20, 20, 40_001)
    gap = (stats.norm.cdf(x, -1, 0.5) + stats.norm.cdf(x, 2, 1)) / 2 - stats.norm.cdf(x, 0, 2)
    assert pacdiag.fidelity(first, second).wasserstein == approx(abs(gap).sum() / 1000, abs=0.003)
