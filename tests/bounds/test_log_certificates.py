"""The log-loss certificates against their definitions, summed over every pair of members."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, special, stats

import pacdiag
from pacdiag.bounds import smoothed_log_loss
from pacdiag.numerics.inequalities import kl_upper
from tests.helpers import noisy_logits, refused, words

RHO, PRIOR = np.array([0.7, 0.3, 0.0]), np.array([0.2, 0.3, 0.5])


def variable(bound, p):
    """Return the values of X with their probabilities, and the number of members drawn."""
    loss, n = -np.log(p), p.shape[1]
    if bound == "direct":
        return -np.log(RHO @ p), np.full(n, 1 / n), 0
    if bound == "first_order":
        return loss, RHO[:, None] / n, 1
    x = (loss + loss[:, None]) / 2 - (p - p[:, None]) ** 2 / (4 * p.max(axis=0) ** 2)
    return x, np.outer(RHO, RHO)[..., None] / n, 2


@pytest.mark.parametrize("bound", ["direct", "first_order", "second_order"])
def test_values(bound):
    n, delta, s = 500, 0.02, 0.01
    scores = pacdiag.score(*noisy_logits(examples=n), weights=RHO, prior=PRIOR)
    x, mass, draws = variable(bound, (1 - s) * np.exp(scores.log_likelihoods) + s / 4)
    top, mean, cost = math.log(4 / s), (mass * x).sum(), draws * stats.entropy(RHO, PRIOR)
    assert 0 <= x.min() <= x.max() <= top

    q, budget = mean / top, (cost + math.log((2 * math.sqrt(n) if draws else 1) / delta)) / n
    kl = top * optimize.brentq(lambda p: stats.entropy([q, 1 - q], [p, 1 - p]) - budget, q, 0.999)
    bernstein = min(
        mean
        + (-math.log(1 - lam) - lam) / lam * (mass * (x - c) ** 2).sum() / (top - c)
        + (top - c) / lam * (cost + math.log(64 / delta)) / n
        for lam in 2 ** (-np.arange(1, 17) / 2)
        for c in (0, top / 8, top / 4, top / 2)
    )
    for inequality, expected in ("kl", kl), ("bernstein", bernstein):
        result = pacdiag.certify(
            scores, bound=bound, inequality=inequality, delta=delta, smoothing=s, weights_fixed=True
        )
        assert (result.value, result.empirical) == approx((expected, mean), abs=1e-9)
        assert result.slack == approx(expected - mean)


@pytest.mark.parametrize("budget", [1e-12, 1e-5, 0.3, 50])
def test_inverting_kl(budget):
    assert kl_upper(0, budget) == approx(-math.expm1(-budget), rel=1e-12, abs=0)
    assert kl_upper(1, budget) == 1
    if (p := kl_upper(0.2, budget)) < 1:
        assert special.rel_entr([0.2, 0.8], [p, 1 - p]).sum() == approx(budget, rel=1e-3, abs=0)


def test_tuned_weights_get_no_direct_certificate():
    scores = pacdiag.score(*noisy_logits(), weights=RHO)
    with refused("needs_fixed_weights", bound="direct", saying="weights_fixed=True"):
        pacdiag.certify(scores, bound="direct")
    assert pacdiag.certify(scores).bound == "second_order"
    assert pacdiag.certify(scores, weights_fixed=True).bound == "direct"
    assert pacdiag.certify(pacdiag.score(*noisy_logits(), prior=PRIOR)).bound == "direct"
    with refused("bad_option", option="weights_fixed"):
        pacdiag.certify(scores, weights_fixed="no")


def test_weight_where_the_prior_has_none_is_vacuous():
    scores = pacdiag.score(*noisy_logits(), weights=RHO, prior=[0, 0.5, 0.5])
    for inequality in "kl", "bernstein":
        result = pacdiag.certify(scores, inequality=inequality)
        assert (result.value, result.kl, result.vacuous) == (approx(math.log(4000)), math.inf, True)
        assert "vacuous" in str(result)


def test_an_unbounded_loss_gets_no_certificate():
    with refused("needs_class_count", saying="classes="):
        pacdiag.certify(pacdiag.score(log_likelihoods=[[-1.0, -2.0]]))
    with refused("unbounded_loss"):
        pacdiag.certify(pacdiag.score(means=[[1.0, 2.0]], scales=1, labels=[1.5, 2]))


def test_the_printed_value_is_still_a_bound():
    for seed in range(5):
        result = pacdiag.certify(pacdiag.score(*noisy_logits(seed=seed)))
        shown = float(words(result).split("is at most ")[1].split()[0])
        assert result.value <= shown < result.value + 1e-4


def test_a_reports_certificates_share_one_pass_and_equal_those_of_certify(monkeypatch):
    scores, passes, one_pass = pacdiag.score(*noisy_logits()), [], smoothed_log_loss._variables
    monkeypatch.setattr(
        smoothed_log_loss, "_variables", lambda *args: passes.append(args) or one_pass(*args)
    )
    certificates = [c for c in pacdiag.diagnose(scores).certificates if c.loss == "log"]
    assert (len(certificates), len(passes)) == (6, 1)
    for reported in certificates:
        assert reported == pacdiag.certify(
            scores, bound=reported.bound, inequality=reported.inequality
        )
