"""The regime test and the objectives of the weights, against their definitions."""

import itertools
import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, special, stats

import pacdiag
from tests.helpers import noisy_logits, refused
from tests.measures.definitions import RHO


def test_a_pool_of_infinite_losses_is_smoothed_if_the_classes_are_known():
    table = np.tile([[-np.inf, 0, 0], [0, -np.inf, 0]], 20)
    result = pacdiag.regime_test(pacdiag.score(log_likelihoods=table, classes=2))
    assert (result.verdict, result.smoothed) == ("combination", True)
    assert result.best_loss == approx(-(math.log(0.0005) + 2 * math.log(0.9995)) / 3)
    with refused("all_losses_infinite", saying="classes="):
        pacdiag.regime_test(pacdiag.score(log_likelihoods=table))


def plain_log_e(p, prior):
    size, best = len(p), np.log(p).sum(axis=1).argmax()

    def ratio(g, t):
        return np.prod(1 - t + t * g / p[best])

    total = ratio(prior @ p, 1) / 3
    for t in 0.5 ** np.arange(1, 9):
        total += ratio(prior @ p, t) / (24 * size)
        total += sum(ratio(g, t) for g in np.delete(p, best, 0)) / (24 * size * (size - 1))
    return math.log(total)


def test_regime():
    scores = pacdiag.score(*noisy_logits(examples=150), prior=RHO)
    p, result = np.exp(scores.log_likelihoods), pacdiag.regime_test(scores, alpha=0.1)
    assert result.log_e_value == approx(plain_log_e(p, RHO))
    assert result.p_value == approx(math.exp(-result.log_e_value))
    gains = np.log(result.optimal_weights @ p / p[result.best_member])
    upper = gains.mean() + stats.norm.isf(0.1 / 3) * stats.sem(gains) + math.log(10) / 150
    assert result.optimal_gain_upper == approx(upper)

    held_out = []
    for fold in np.array_split(np.random.default_rng(0).permutation(150), 5):
        rest = pacdiag.score(log_likelihoods=np.delete(np.log(p), fold, axis=1))
        fit = pacdiag.fit_weights(rest)
        held_out += [*np.log(fit.weights @ p[:, fold] / p[fit.excess_losses.argmin(), fold])]
    assert result.cross_validated_gain == approx(np.mean(held_out))


def test_bma_takes_300_examples():
    def test(n):
        return pacdiag.regime_test(pacdiag.score(log_likelihoods=-np.ones((2, n)) * [[1], [2]]))

    assert (test(299).verdict, test(50).examples_needed) == ("inconclusive", 300)
    assert test(300).verdict == "bma"


def test_calibrated_regime():
    logits, labels = noisy_logits(examples=380)
    logits *= np.array([0.5, 1, 4])[:, None, None]
    fitted, tested = np.split(np.random.default_rng(0).permutation(380), [76])

    def logs(m, rows, temperature):
        return special.log_softmax(logits[m, rows] / temperature, -1)[
            range(len(rows)), labels[rows]
        ]

    def fit(m, rows):
        return optimize.minimize_scalar(
            lambda t: -logs(m, rows, t).sum(), bounds=(0.01, 100), options={"xatol": 1e-9}
        )

    temperatures = [fit(m, fitted).x for m in range(3)]
    table = np.array([logs(m, tested, temperatures[m]) for m in range(3)])
    penalty = table.sum(axis=1).max() + min(fit(m, tested).fun for m in range(3))
    result = pacdiag.regime_test(pacdiag.score(logits, labels), calibrated=True)
    assert result.temperatures == approx(temperatures, rel=1e-5)
    expected = plain_log_e(np.exp(table), np.full(3, 1 / 3)) + penalty
    assert result.log_e_value == approx(expected, abs=1e-3)
    raw = pacdiag.regime_test(pacdiag.score(logits[:, tested], labels[tested]))
    assert result.surviving_share == approx(result.optimal_gain / raw.optimal_gain)
    with refused("too_few_examples", saying="375"):
        pacdiag.regime_test(pacdiag.score(logits[:, :374], labels[:374]), calibrated=True)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_squared_regime_in_any_unit(unit):
    rng = np.random.default_rng(0)
    y = rng.normal(size=80)
    means = y + rng.normal(size=80) + 0.4 * rng.normal(size=(3, 80))
    least = np.ones(3)
    for m, j in itertools.permutations(range(3), 2):
        terms = (means[j] - means[m]) * (y - means[m])
        least[m] = min(least[m], stats.norm.sf(terms.mean() / stats.sem(terms)))
    result = pacdiag.regime_test(pacdiag.score(means=unit * means, labels=unit * y))
    plain = pacdiag.regime_test(pacdiag.score(means=means, labels=y))
    assert result.asymptotic
    assert result.p_value == approx(min(1, 2 * least.max()))
    assert result.optimal_gain_upper / unit**2 == approx(plain.optimal_gain_upper)
    assert (result.verdict, result.examples_needed) == (plain.verdict, plain.examples_needed)


def test_objectives():
    scores = pacdiag.score(*noisy_logits(), prior=RHO)
    for method in "bayes", "second_order", "optimal":
        fit = pacdiag.fit_weights(scores, method)
        parts, kl = pacdiag.decompose(scores, weights=fit.weights), stats.entropy(fit.weights, RHO)
        assert (fit.kl, fit.ensemble_loss) == approx((kl, parts.ensemble_loss))
        assert fit.first_order_objective == approx(parts.gibbs_loss + kl / 60)
        assert fit.second_order_objective == approx(parts.gibbs_loss - parts.diversity + kl / 30)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float16, 4), (np.float32, 15)])
def test_probabilities_that_underflowed_can_still_be_calibrated(dtype, scale):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth = 2 * rng.normal(size=(5000, 10))
        labels = (truth + rng.gumbel(size=truth.shape)).argmax(-1)
        logits = truth + rng.normal(size=(3, 5000, 10)) * np.array([0, 0.7, 0.7])[:, None, None]
        probs = special.softmax(scale * logits, -1).astype(dtype)
        assert (probs == 0).any()
        result = pacdiag.regime_test(pacdiag.score(probs=probs, labels=labels), calibrated=True)
        assert result.verdict == "bma"


@pytest.mark.parametrize("seed", range(5))
def test_a_tie_for_best_member_on_the_other_folds_goes_by_the_sum_in_row_order(seed):
    table = np.log(np.random.default_rng(seed).choice([0.9, 0.1], (30, 100), p=[0.9, 0.1]))
    gains = []
    for fold in np.array_split(np.random.default_rng(0).permutation(100), 5):
        held = np.isin(range(100), fold)
        weights = pacdiag.fit_weights(pacdiag.score(log_likelihoods=table[:, ~held])).weights
        best = table.sum(axis=1, where=~held).argmax()
        gains.extend(np.log(weights @ np.exp(table[:, held])) - table[best, held])
    result = pacdiag.regime_test(pacdiag.score(log_likelihoods=table))
    assert result.cross_validated_gain == approx(np.mean(gains), abs=1e-7)
