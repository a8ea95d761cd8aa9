"""The decomposition of each loss, against its definition."""

import decimal
import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import pacdiag
from tests.helpers import noisy_logits
from tests.measures.definitions import RHO, assert_estimates, variance


def test_log_decomposition():
    scores = pacdiag.score(*noisy_logits(), weights=RHO)
    p = np.exp(scores.log_likelihoods)
    ratios = p / p.max(axis=0)
    r = RHO @ ratios
    gibbs, ensemble = RHO @ -np.log(p), -np.log(RHO @ p)
    tight = (np.log(r) / (1 - r) ** 2 + 1 / (r * (1 - r))) * variance(ratios)
    best = -np.log(p[np.log(p).mean(axis=1).argmax()])
    assert_estimates(
        pacdiag.decompose(scores, confidence_level=0.9),
        gibbs_loss=gibbs,
        ensemble_loss=ensemble,
        jensen_gap=gibbs - ensemble,
        diversity=variance(ratios) / 2,
        tight_diversity=tight,
        gain=best - ensemble,
        corollary_5_margin=tight - gibbs + best,
    )


@pytest.mark.parametrize("lead", [1e-7, 1e-3, 0.1, 0.11, 1, 50])
def test_tight_diversity_against_sixty_digits(lead):
    with decimal.localcontext(decimal.Context(prec=60)):
        low = decimal.Decimal(-lead).exp()
        r = (1 + low) / 2
        exact = (r.ln() / (1 - r) ** 2 + 1 / (r * (1 - r))) * ((1 - low) / 2) ** 2
    result = pacdiag.decompose(pacdiag.score(log_likelihoods=[[0.0], [-lead]]))
    assert result.tight_diversity == approx(float(exact), rel=1e-8, abs=0)


def test_squared_decomposition():
    rng = np.random.default_rng(0)
    means, y = rng.normal(size=(3, 50)), rng.normal(size=50)
    scores = pacdiag.score(means=means, labels=y, weights=RHO)
    result = pacdiag.decompose(scores, confidence_level=0.9)
    assert_estimates(
        result,
        gibbs_loss=RHO @ (means - y) ** 2,
        ensemble_loss=(RHO @ means - y) ** 2,
        jensen_gap=variance(means),
        diversity=variance(means),
    )
    assert result.corollary_5 == (result.gain > 0)


def test_zero_one_decomposition():
    logits, labels = noisy_logits(examples=200)
    votes = logits.argmax(-1)
    shares = np.tensordot(RHO, np.eye(4)[votes], 1).round(9)
    wrong = (votes != labels).astype(float)
    scores = pacdiag.score(logits, labels, weights=RHO)
    result = pacdiag.decompose(scores, "zero_one", confidence_level=0.9)
    assert_estimates(
        result,
        gibbs_loss=RHO @ wrong,
        ensemble_loss=shares.argmax(-1) != labels,
        diversity=variance(wrong),
    )
    assert result.tied_share == ((shares == shares.max(-1, keepdims=True)).sum(-1) > 1).mean() > 0
    assert result.ensemble_loss <= 4 * (result.gibbs_loss - result.diversity)


@pytest.mark.parametrize(("members", "holds"), [(3, False), (4, False), (5, True)])
def test_corollary_5_needs_five_voters_even_with_disjoint_errors(members, holds):
    scores = pacdiag.score(votes=np.eye(members, dtype=int), labels=[0] * members)
    assert pacdiag.decompose(scores).corollary_5 is holds


def test_hard_zeros():
    table = [[-np.inf, -1.0], [-1.0, -2.0]]
    scores = pacdiag.score(log_likelihoods=table)
    assert pacdiag.decompose(scores).jensen_gap == math.inf
    assert pacdiag.decompose(scores, weights=[0, 1]).gibbs_loss == 1.5
    assert pacdiag.fit_weights(scores, "bayes").weights.tolist() == [0, 1]
    impossible = pacdiag.decompose(pacdiag.score(log_likelihoods=[[-np.inf], [-np.inf]]))
    assert (impossible.jensen_gap, impossible.diversity) == (None, 0)
