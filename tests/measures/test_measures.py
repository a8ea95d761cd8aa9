"""Each measure against its definition, written out the slow way."""

import decimal
import itertools
import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, special, stats

import pacdiag
from tests.helpers import noisy_logits, refused_with

RHO = np.array([0.5, 0.3, 0.2])


def variance(values, weights=RHO):
    return weights @ (values - weights @ values) ** 2


def assert_estimates(result, **terms):
    for name, values in terms.items():
        assert getattr(result, name) == approx(values.mean(), abs=1e-12), name
        interval = stats.norm.interval(0.9, values.mean(), stats.sem(values))
        assert getattr(result, f"{name}_interval") == approx(interval, abs=1e-12), name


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


def test_a_pool_of_infinite_losses_is_smoothed_if_the_classes_are_known():
    table = np.tile([[-np.inf, 0, 0], [0, -np.inf, 0]], 20)
    result = pacdiag.regime_test(pacdiag.score(log_likelihoods=table, classes=2))
    assert (result.verdict, result.smoothed) == ("combination", True)
    assert result.best_loss == approx(-(math.log(0.0005) + 2 * math.log(0.9995)) / 3)
    with refused_with("all_losses_infinite", saying="classes="):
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
    with refused_with("too_few_examples", saying="375"):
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
