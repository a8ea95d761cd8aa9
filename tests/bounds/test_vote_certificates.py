"""Certificates for the error rate: reference values, closed forms, and faults seen elsewhere."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, special, stats

import pacdiag
from pacdiag.bounds import vote_formulas
from pacdiag.bounds.vote import TUNABLE, VOTE_BOUNDS
from pacdiag.bounds.voters import Moments, Voters
from pacdiag.numerics.inequalities import binomial_upper, kl_upper, xi
from tests.helpers import noisy_logits, refused

SAMPLES = Path(__file__).parent.parent / "samples/votes"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
LOGITS, LABELS = noisy_logits(members=5, examples=400)
SCORES = pacdiag.score(LOGITS, LABELS)


def sample(name):
    with np.load(SAMPLES / name) as data:
        mask = data.get("mask")
        return pacdiag.score(votes=data["votes"], labels=data["labels"], out_of_bag=mask), data[
            "rho"
        ]


def from_errors(wrong, **options):
    wrong = np.asarray(wrong, np.int8)
    return pacdiag.score(votes=wrong, labels=np.zeros(wrong.shape[1], np.int8), **options)


@pytest.mark.parametrize("name", EXPECTED)
def test_reference_values(name):
    scores, rho = sample(name)
    for bound, value in EXPECTED[name]["at_rho"].items():
        found = pacdiag.certify(scores, "zero_one", bound=bound, weights=rho, weights_fixed=True)
        assert found.value == approx(value, abs=1e-9), bound
        assert found.empirical < found.value
    for bound, value in EXPECTED[name]["tuned"].items():
        fit = pacdiag.fit_weights(scores, loss="zero_one", method=bound)
        assert fit.converged
        assert fit.bound == pacdiag.certify(scores, bound=bound, weights=fit.weights).value
        assert fit.bound <= value + 1e-6, bound


@pytest.mark.parametrize("bound", ["tandem", "cctnd"])
@pytest.mark.parametrize("errors", [(0, 10), (5, 20), (20, 30)])
def test_tuned_weights_of_two_voters_match_a_grid(bound, errors):
    scores = from_errors(np.arange(200) < np.array(errors)[:, None])
    least = min(
        pacdiag.certify(scores, bound=bound, weights=[share, 1 - share]).value
        for share in np.linspace(0, 1, 101)
    )
    assert pacdiag.fit_weights(scores, loss="zero_one", method=bound).bound <= least + 1e-9


def test_tuning_converges_where_most_weights_are_tiny():
    rng = np.random.default_rng(0)
    wrong = rng.random((100, 10_000)) < rng.beta(0.5, 3, 10_000) * rng.uniform(0.9, 1.2, (100, 1))
    fit = pacdiag.fit_weights(from_errors(wrong), loss="zero_one", method="tandem")
    assert np.median(fit.weights) < 1e-3
    assert fit.converged


def test_the_headline_on_a_real_pool_is_near_the_observed_error(shared):
    files = json.loads((shared / "reference/expected.json").read_text())["cifar10_pool"]["files"]
    report = pacdiag.diagnose(pacdiag.load([shared / "data/public" / file for file in files]))
    headline, *others = (c for c in report.certificates if c.loss == "zero_one")
    (tandem,) = (c for c in others if c.bound == "tandem")
    assert 1 < headline.value / (1 - report.accuracy) < 1.3
    assert tandem.value / (1 - report.accuracy) > 5


@pytest.mark.parametrize("n", [1, 2, 7, 500, 20_000])
def test_xi(n):
    k = np.arange(n + 1)
    assert xi(n) == approx(stats.binom.pmf(k, n, k / n).sum(), rel=1e-12)


@pytest.mark.parametrize("log_delta", [-0.1, -3, -50, -199])
@pytest.mark.parametrize(("errors", "n"), [(0, 100), (30, 1000), (10**6, 10**7)])
def test_clopper_pearson(errors, n, log_delta):
    limit = binomial_upper(errors, n, log_delta)
    assert stats.binom.logcdf(errors, n, limit) == approx(log_delta, rel=1e-6)
    assert limit <= kl_upper(errors / n, -log_delta / n) * (1 + 1e-12)


def test_a_million_examples_do_not_underflow():
    scores = from_errors(np.arange(1_000_000) < [[200_000], [300_000]])
    fit = pacdiag.fit_weights(scores, "lambda")
    assert fit.weights.tolist() == approx([1, 0], abs=1e-100)
    assert fit.bound / 2 == approx(0.2021, abs=0.0012)
    assert pacdiag.fit_weights(scores, "first_order").bound / 2 == approx(0.2019, abs=1e-4)


@pytest.mark.parametrize("n", [1, 2, 3, 10, 10**4, 10**7])
@pytest.mark.parametrize("delta", [0.999, 0.05, 1e-300])
def test_formulas_at_the_extremes(n, delta):
    for (t, s), kl in itertools.product(
        [(0, 0), (1, 0), (0.25, 0.5), (0.1, 0.2)], [0, 700, math.inf]
    ):
        moments = Moments(t + s / 2, t, s, kl, n, n, t * (1 - t), s * (1 - s), -t * s)
        for name, bound in VOTE_BOUNDS.items():
            assert min(bound.empirical(moments), 1) <= bound.value(moments, delta) <= 1, name
            assert bound.value(moments, delta) > 0, name


@pytest.mark.parametrize("wrong", [[[0]], [[1]], [[0] * 9], [[0, 0], [1, 0]], [[1] * 9] * 3])
def test_tiny_inputs(wrong):
    scores = from_errors(wrong, prior=np.eye(len(wrong))[0])
    for bound in *VOTE_BOUNDS, "direct", "split", "cross", "occam":
        result = pacdiag.certify(scores, bound=bound)
        assert 0.28 < result.value <= 1  # nine right answers allow no less
        assert result.vacuous == (result.value == 1) == ("vacuous" in str(result))
    for bound in TUNABLE:
        assert pacdiag.fit_weights(scores, bound).weights.tolist() == scores.prior.tolist()


# Faults of the bounds' research code.


@pytest.mark.parametrize("bound", ["ccpbb", "ccpbub"])
def test_the_choice_of_offset_is_paid_for(bound, monkeypatch):
    scores, _ = sample("binary_independent.npz")
    paid, alone = pacdiag.certify(scores, bound=bound).value, {0.05: [], 0.05 / 40: []}
    for mu in vote_formulas._OFFSETS.ravel():
        monkeypatch.setattr(vote_formulas, "_OFFSETS", np.array([[mu]]))
        for delta, values in alone.items():
            values.append(pacdiag.certify(scores, bound=bound, delta=delta).value)
    assert paid == approx(min(alone[0.05 / 40]), rel=0.01)  # its other grids move with delta
    assert paid > 1.02 * min(alone[0.05])


@pytest.mark.parametrize("bound", TUNABLE)
def test_poor_voters_get_no_offset_past_a_half_and_the_optimiser_reports_the_whole_bound(bound):
    poor = from_errors(np.random.default_rng(0).random((9, 3000)) < 0.8)
    assert pacdiag.fit_weights(poor, bound).bound == 1
    fit = pacdiag.fit_weights(SCORES, bound)
    assert fit.bound == pacdiag.certify(SCORES, "zero_one", bound=bound, weights=fit.weights).value


def test_split_kl_pays_for_three_events_on_few_examples():
    result = pacdiag.certify(from_errors(np.zeros((1, 30))), bound="ccpbskl")
    assert 3 * xi(30) > 4 * math.sqrt(30)
    t = 1 - (0.05 / (3 * xi(30))) ** (1 / 30)
    assert result.value == approx(4 * t * (1 - t))  # the C-bound, with both limits at t


@pytest.mark.parametrize(("t", "s"), [(0.06, 0.36), (0.1, 0.1), (0.05, 0.2)])
def test_c2_is_the_largest_c_bound_in_its_ball_and_never_below(t, s):
    n, p = 2000, np.array([t, s, 1 - t - s])
    budget = math.log((xi(n) + n) / 0.05) / n

    def on_the_edge(angle):
        way = np.array([math.cos(angle), math.sin(angle), -math.cos(angle) - math.sin(angle)])
        far = 0.999 * min(p[way < 0] / -way[way < 0])
        step = optimize.brentq(lambda x: special.rel_entr(p, p + x * way).sum() - budget, 0, far)
        both, one, _ = p + step * way
        return 1 - (1 - 2 * both - one) ** 2 / (1 - 2 * one)

    primal = max(map(on_the_edge, np.linspace(0.001, 2 * math.pi, 1500)))
    assert (
        primal
        <= VOTE_BOUNDS["c2"].value(Moments(t + s / 2, t, s, 0, n, n, 0, 0, 0), 0.05)
        < primal + 1e-5
    )


def test_soft_votes():
    wrong = 1 - np.exp(SCORES.log_likelihoods).mean(axis=0)
    budget = math.log(2 * 20 / 0.05) / 400
    for bound, factor, rate in ("first_order", 2, wrong.mean()), ("tandem", 4, (wrong**2).mean()):
        result = pacdiag.certify(SCORES, "zero_one", bound=bound, predictor="average", delta=0.05)
        assert result.empirical == approx(factor * rate)
        assert result.value == approx(min(1, factor * kl_upper(rate, budget)))
    with refused("predictor_not_covered", bound="c2", saying="first_order, lambda, tandem, cctnd."):
        pacdiag.certify(SCORES, bound="c2", predictor="average")


def test_unlabelled_examples_tighten_the_disagreement_bound_for_two_classes_only():
    wrong = np.random.default_rng(0).random((5, 21_000)) < 0.2
    scores, extra = from_errors(wrong[:, :1000], classes=2), wrong[:, 1000:]
    result = pacdiag.certify(
        scores, bound="disagreement", unlabelled=pacdiag.score(votes=extra, classes=2)
    )
    split = (wrong[:, None] != wrong).mean()
    gibbs = kl_upper(wrong[:, :1000].mean(), math.log(80 * math.sqrt(1000)) / 1000)
    low = 1 - kl_upper(1 - split, math.log(80 * math.sqrt(21_000)) / 21_000)
    assert result.value == approx(4 * gibbs - 2 * low)
    assert result.value < pacdiag.certify(scores, bound="disagreement").value
    with refused("needs_two_classes", option="unlabelled"):
        pacdiag.certify(SCORES, bound="disagreement", unlabelled=SCORES)


@pytest.mark.parametrize("groups", [None, np.arange(600) ** 2 // 900])
@pytest.mark.parametrize("predictor", ["vote", "average"])
def test_many_members_need_no_tables_of_pairs(predictor, groups, monkeypatch):
    logits, labels = noisy_logits(members=250, examples=600)
    weights = np.random.default_rng(0).dirichlet(np.full(250, 5))
    scores = pacdiag.score(logits + 2 * np.eye(4)[labels], labels, groups=groups)
    moments = Voters(scores, predictor).moments(weights)

    def check(bound):
        result = pacdiag.certify(scores, bound=bound.name, predictor=predictor, weights=weights)
        assert result.value == approx(bound.value(moments, 0.05), rel=1e-9), bound.name
        assert not result.vacuous

    if predictor == "vote":
        check(VOTE_BOUNDS["ccpbb"])  # the one bound that does need them
    monkeypatch.setattr("pacdiag.bounds.error_rate.Voters", None)
    for bound in VOTE_BOUNDS.values():
        if predictor in bound.predictors and bound.name != "ccpbb":
            check(bound)
