"""Certificates that count the predictor's own errors, at fixed weights or at tuned ones."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import pacdiag
from pacdiag.bounds.candidates import candidates
from pacdiag.numerics.mixing import vote_errors
from pacdiag.passes.class_pass import pool_errors
from pacdiag.passes.pool import Pool
from pacdiag.predictions.keywords import from_arguments
from tests.helpers import noisy_logits

LOGITS, LABELS = noisy_logits(members=5, examples=400)
SCORES = pacdiag.score(LOGITS, LABELS)


def errors_of(predictor, weights, rows):
    if predictor == "vote":
        return (pacdiag.combine(votes=LOGITS.argmax(-1), weights=weights) != LABELS)[rows].sum()
    return (pacdiag.combine(LOGITS, weights=weights).argmax(-1) != LABELS)[rows].sum()


@pytest.mark.parametrize("predictor", ["vote", "average"])
def test_direct_certificates_count_the_errors_of_the_weights_that_they_return(predictor):
    order = np.random.default_rng(0).permutation(400)
    parts = {
        "direct": [order],
        "occam": [order],
        "split": [order[80:]],
        "cross": np.split(order, 2),
    }
    for bound, counted in parts.items():
        result = pacdiag.certify(SCORES, "zero_one", bound=bound, predictor=predictor)
        n, level = len(counted[0]), 0.05 * math.exp(-result.kl) / len(counted)
        errors = round(result.empirical * n)
        assert errors in [errors_of(predictor, result.weights, rows) for rows in counted]
        assert stats.binom.cdf(errors, n, result.value) == approx(level)
        assert (result.predictor, result.n_examples, result.kl > 0) == (
            predictor,
            n,
            bound == "occam",
        )


@pytest.mark.parametrize("loss", ["log", "zero_one"])
def test_split_weights_never_see_the_counted_examples(loss):
    labels, counted = LABELS.copy(), np.random.default_rng(0).permutation(400)[80:]
    labels[counted] = LOGITS[0, counted].argmax(-1)
    first, second = (
        pacdiag.certify(s, loss, bound="split") for s in (SCORES, pacdiag.score(LOGITS, labels))
    )
    assert first.weights.tolist() == second.weights.tolist()
    rest = pacdiag.score(LOGITS[:, counted], LABELS[counted], weights=first.weights)
    assert first.value == approx(pacdiag.certify(rest, loss, weights_fixed=True).value)


def test_candidates():
    weights, log_masses = candidates(np.arange(5.0), np.array([0.1, 0.45, 0.0, 0.3, 0.15]))
    masses = dict(zip(map(tuple, weights.tolist()), np.exp(log_masses), strict=True))
    assert masses[(0.2,) * 5] == approx(1 / 2)
    assert masses[0.5, 0.5, 0, 0, 0] == approx(1 / (4 * 5 * 10))
    assert masses[0.1, 0.45, 0, 0.3, 0.15] == approx(1 / (4 * 20 * 21 * math.comb(24, 4)))
    assert weights.sum(axis=1) == approx(1)
    predictions = from_arguments({"logits": LOGITS}, LABELS, None, None, 0)
    for predictor, found in [
        ("vote", vote_errors(LOGITS.argmax(-1), LABELS, weights)),
        ("average", pool_errors(predictions, list(map(Pool, weights)))),
    ]:
        assert found.tolist() == [errors_of(predictor, w, slice(None)) for w in weights]
