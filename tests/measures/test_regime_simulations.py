"""Error rates of the regime test and of the intervals. ``pytest -s`` prints each rate."""

import functools
import itertools
import math

import numpy as np
import pytest
from scipy import stats

import pacdiag
from tests.simulate import noisy_members, rate_is

ALPHA = 0.05


def combinations(results):
    return [result.verdict == "combination" for result in results]


def one_true_member(rng, members, noise):
    return noisy_members(rng, rng.permutation([0] + [noise] * (members - 1)))


@pytest.mark.parametrize(
    ("members", "n", "noise"),
    [(2, 10, 1), (2, 100, 0.3), (2, 2000, 0.1), (5, 300, 0.3), (20, 100, 1), (50, 500, 0.3)],
)
def test_false_alarms_stay_under_alpha(members, n, noise):
    rng = np.random.default_rng([1, members, n])
    population = one_true_member(rng, members, noise)
    results = [pacdiag.regime_test(population.scores(rng, n)) for _ in range(150)]
    label = f"false alarms, M={members} n={n}"
    assert not rate_is("greater", ALPHA, combinations(results), label)
    assert not rate_is("greater", 0.5, [r.p_value <= 0.5 for r in results], f"{label}, alpha=0.5")


def test_fitted_weights_raise_no_false_alarms_though_a_fitted_prior_would():
    rng = np.random.default_rng(2)
    population = one_true_member(rng, 50, 0.5)
    as_weights, as_prior = [], []
    for _ in range(100):
        sample = population.sample(rng, 200)
        fitted = pacdiag.fit_weights(pacdiag.score(**sample)).weights
        as_weights.append(pacdiag.regime_test(pacdiag.score(**sample, weights=fitted)))
        as_prior.append(pacdiag.regime_test(pacdiag.score(**sample, prior=fitted)))
    label = "false alarms, M=50 n=200, fitted"
    assert not rate_is("greater", ALPHA, combinations(as_weights), f"{label} weights")
    assert rate_is("greater", ALPHA, combinations(as_prior), f"control: {label} prior")


@pytest.mark.parametrize(("members", "n", "noise"), [(2, 500, 0.7), (5, 1000, 0.5)])
def test_calibrated_test_is_not_fooled_by_overconfidence(members, n, noise):
    rng = np.random.default_rng([3, members])
    population = noisy_members(rng, [0] + [noise] * (members - 1), sharpness=3)
    samples = [population.class_scores(rng, n) for _ in range(80)]
    calibrated = [pacdiag.regime_test(scores, calibrated=True) for scores in samples]
    raw = [pacdiag.regime_test(scores) for scores in samples]
    label = f"overconfident members, M={members} n={n}"
    assert not rate_is("greater", ALPHA, combinations(calibrated), f"{label}, calibrated alarms")
    assert rate_is("greater", 0.9, combinations(raw), f"{label}, raw test fires")


def test_error_in_the_fitted_temperatures_is_not_evidence():
    rng = np.random.default_rng(4)
    population = noisy_members(rng, [0] + [0.5] * 4, sharpness=3)
    corrected, plain = [], []
    for _ in range(100):
        inputs, labels = population.draw(rng, 375)
        logits = np.log(population.probs[:, inputs])
        result = pacdiag.regime_test(pacdiag.score(logits, labels), calibrated=True)
        tested = np.random.default_rng(0).permutation(375)[75:]
        scaled = logits[:, tested] / result.temperatures[:, None, None]
        corrected.append(result)
        plain.append(pacdiag.regime_test(pacdiag.score(scaled, labels[tested])))
    # At the fewest examples allowed, the temperatures are at their least accurate.
    label = "overconfident members, M=5 n=375, calibrated alarms"
    assert not rate_is("greater", ALPHA, combinations(corrected), label)
    discounts = np.array(
        [p.log_e_value - c.log_e_value for p, c in zip(plain, corrected, strict=True)]
    )
    assert discounts.min() > -1e-6
    assert discounts.mean() > 4 * stats.sem(discounts)


def test_calibrated_test_finds_members_that_know_different_things():
    rng = np.random.default_rng(5)
    population = noisy_members(rng, [1] * 5, sharpness=3)
    results = [
        pacdiag.regime_test(population.class_scores(rng, 500), calibrated=True) for _ in range(80)
    ]
    assert rate_is("greater", 0.9, combinations(results), "calibrated power, M=5 n=500")


NOISES = {
    "2 alike": (0.3,) * 2,
    "2 very noisy": (1.0,) * 2,
    "5 alike": (0.5,) * 5,
    "10 unequal": tuple(np.linspace(0.3, 1.5, 10)),
    "20 alike": (0.4,) * 20,
    "20 unequal": tuple(np.linspace(0.5, 1.5, 20)),
}
#: The n * gain that gives 90% power. It grows with the number of members: a mixture has to beat
#: the luckiest of them on the sample, and the evidence is shared among more alternatives.
DETECTABLE = [(name, 16 if len(noises) == 2 else 24) for name, noises in NOISES.items()]


@functools.cache
def just_above(name, product):
    """Return a label, the true gain, and tests at the least n with n * gain above ``product``."""
    rng = np.random.default_rng([6, list(NOISES).index(name)])
    population = noisy_members(rng, NOISES[name])
    gain = population.optimal_gain()
    n = math.floor(product / gain) + 1
    results = [pacdiag.regime_test(population.scores(rng, n)) for _ in range(200)]
    return f"{name}, n={n} n*gain={n * gain:.2f}", gain, results


@pytest.mark.parametrize(("name", "product"), DETECTABLE)
def test_power_is_90_percent_once_the_gain_is_detectable(name, product):
    label, _, results = just_above(name, product)
    assert not rate_is("less", 0.9, combinations(results), f"power, {label}")


def test_pooled_power_is_significantly_above_90_percent():
    results = [result for case in DETECTABLE for result in just_above(*case)[2]]
    assert rate_is("greater", 0.9, combinations(results), "power, pooled")


@pytest.mark.parametrize("name", ["10 unequal", "20 alike"])
def test_many_members_have_less_than_90_percent_power_at_16(name):
    label, _, results = just_above(name, 16)
    assert rate_is("less", 0.9, combinations(results), f"power, {label}")
    assert rate_is("greater", 0.5, combinations(results), f"power, {label}")


@pytest.mark.parametrize(("name", "product"), DETECTABLE)
def test_upper_limit_covers_the_true_gain(name, product):
    label, gain, results = just_above(name, product)
    misses = [result.optimal_gain_upper < gain for result in results]
    assert not rate_is("greater", ALPHA, misses, f"upper limit misses, {label}")
    bare = [result.optimal_gain < gain for result in results]
    assert rate_is("greater", ALPHA, bare, f"control: in-sample gain as the limit, {name}")


def test_bma_is_rare_when_the_gain_is_just_above_the_tolerance():
    rng = np.random.default_rng(7)
    population = noisy_members(rng, [0.25] * 2)
    gain = population.optimal_gain()
    results = [
        pacdiag.regime_test(population.scores(rng, 1000), tolerance=0.99 * gain) for _ in range(200)
    ]
    verdicts = [result.verdict == "bma" for result in results]
    assert not rate_is("greater", ALPHA, verdicts, f"false bma, M=2 n=1000 gain={gain:.4f}")


def test_bma_is_reached_when_one_member_is_true():
    rng = np.random.default_rng(8)
    population = one_true_member(rng, 5, 1)
    results = [pacdiag.regime_test(population.scores(rng, 2000)) for _ in range(100)]
    assert rate_is("greater", 0.8, [r.verdict == "bma" for r in results], "true bma, M=5 n=2000")


def expected_e_value(truth, members, n):
    """Return E[E] over every possible sample of n rolls of a die."""
    faces, total, mass = len(truth), 0.0, 0.0
    for rolls in itertools.combinations_with_replacement(range(faces), n):
        chance = stats.multinomial.pmf(np.bincount(rolls, minlength=faces), n, truth)
        with np.errstate(divide="ignore"):
            scores = pacdiag.score(log_likelihoods=np.log(members)[:, rolls])
        total += chance * math.exp(pacdiag.regime_test(scores).log_e_value)
        mass += chance
    assert mass == pytest.approx(1)
    return total


DIE = [0.5, 0.25, 0.25]


@pytest.mark.parametrize("n", [1, 4, 10])
@pytest.mark.parametrize(
    "members",
    [
        pytest.param([DIE, [0.45, 0.3, 0.25]], id="a close rival"),
        pytest.param([[0.1, 0.1, 0.8], DIE, [0.8, 0.15, 0.05]], id="distant rivals"),
        pytest.param([[1, 0, 0], [0, 0.5, 0.5], DIE], id="hard zeros"),
        pytest.param([[0.4, 0.3, 0.3], [0.2, 0.3, 0.5]], id="best but not true"),
    ],
)
def test_the_e_value_has_expectation_at_most_one(members, n):
    slopes = (np.array(members)[None] / np.maximum(members, 1e-300)[:, None]) @ DIE
    assert slopes.max(axis=1).min() <= 1 + 1e-12  # some member is the best point
    expectation = expected_e_value(DIE, members, n)
    print(f"\nexact E[E], M={len(members)} n={n}: {expectation:.3f}", end=" ")
    assert expectation <= 1


def test_the_e_value_grows_when_a_mixture_is_better():
    assert expected_e_value(DIE, [[0.9, 0.05, 0.05], [0.1, 0.45, 0.45]], 10) > 1


def regression_tests(rng, spreads, n, draws):
    """Test members that are the true mean plus Gaussian errors, under noise of variance 1."""
    results = []
    for _ in range(draws):
        truth = rng.normal(size=n)
        means = truth + np.reshape(spreads, (-1, 1)) * rng.normal(size=(len(spreads), n))
        scores = pacdiag.score(means=means, labels=truth + rng.normal(size=n))
        results.append(pacdiag.regime_test(scores))
    return results


@pytest.mark.parametrize(("members", "n"), [(2, 100), (10, 500)])
def test_squared_loss_size_is_close_to_alpha(members, n):
    results = regression_tests(np.random.default_rng([9, n]), [0] + [0.7] * (members - 1), n, 500)
    label = f"squared loss, false alarms, M={members} n={n}"
    assert not rate_is("two-sided", ALPHA, combinations(results), label)


@pytest.mark.parametrize("members", [2, 10])
def test_squared_loss_power_and_upper_limit(members):
    spread = 0.3
    gain, best_loss = spread**2 * (1 - 1 / members), 1 + spread**2
    # At 16 in place of 32, ten members have 70% power, and the limit for two misses 6% of the time.
    n = math.floor(32 * best_loss / gain) + 1
    results = regression_tests(np.random.default_rng([10, members]), [spread] * members, n, 200)
    label = f"squared loss, M={members} n={n}"
    assert not rate_is("less", 0.9, combinations(results), f"{label}, power")
    misses = [result.optimal_gain_upper < gain for result in results]
    assert not rate_is("greater", ALPHA, misses, f"{label}, upper limit misses")


WEIGHTS = np.array([0.5, 0.3, 0.2])


def variance(values):
    return WEIGHTS @ (values - WEIGHTS @ values) ** 2


def log_problem(rng):
    population = noisy_members(rng, [0.5, 1, 1])
    p = population.likelihoods
    ratios = p / p.max(axis=0)
    r = WEIGHTS @ ratios
    terms = {
        "gibbs_loss": WEIGHTS @ -np.log(p),
        "ensemble_loss": -np.log(WEIGHTS @ p),
        "diversity": variance(ratios) / 2,
        "tight_diversity": (np.log(r) / (1 - r) ** 2 + 1 / (r * (1 - r))) * variance(ratios),
        "gain": np.log(WEIGHTS @ p / p[0]),
    }
    terms["corollary_5_margin"] = terms["tight_diversity"] - terms["gibbs_loss"] - np.log(p[0])
    truth = {name: population.expect(values) for name, values in terms.items()}
    return truth, lambda n: population.scores(rng, n)


def zero_one_problem(rng):
    population = noisy_members(rng, [0.3, 2, 2])
    votes = population.probs.argmax(axis=2)
    classes = np.arange(10)
    tallies = np.tensordot([5, 3, 2], votes[..., None] == classes, 1)  # whole, so ties are exact
    wrong = (votes[..., None] != classes).reshape(3, -1)
    vote_wrong = (tallies.argmax(axis=1)[:, None] != classes).ravel()
    terms = {
        "gibbs_loss": WEIGHTS @ wrong,
        "ensemble_loss": vote_wrong,
        "diversity": variance(wrong),
    }

    def sample(n):
        inputs, labels = population.draw(rng, n)
        return pacdiag.score(votes=votes[:, inputs], labels=labels, classes=10)

    return {name: population.expect(values) for name, values in terms.items()}, sample


def squared_problem(rng):
    variances = np.array([0.25, 1, 1])
    gibbs, ensemble = 1 + WEIGHTS @ variances, 1 + WEIGHTS**2 @ variances
    truth = {
        "gibbs_loss": gibbs,
        "ensemble_loss": ensemble,
        "diversity": gibbs - ensemble,
        "gain": 1 + variances[0] - ensemble,
    }

    def sample(n):
        means = np.sqrt(variances)[:, None] * rng.normal(size=(3, n))
        return pacdiag.score(means=means, labels=rng.normal(size=n))

    return truth, sample


@pytest.mark.parametrize("problem", [log_problem, zero_one_problem, squared_problem])
def test_decomposition_intervals_have_their_nominal_coverage(problem):
    truth, sample = problem(np.random.default_rng(11))
    truth["jensen_gap"] = truth["gibbs_loss"] - truth["ensemble_loss"]
    results = [pacdiag.decompose(sample(1000), weights=WEIGHTS) for _ in range(1000)]
    for name, value in truth.items():
        intervals = [getattr(result, f"{name}_interval") for result in results]
        covered = [low <= value <= high for low, high in intervals]
        label = f"coverage, {results[0].loss} {name}, M=3 n=1000"
        assert not rate_is("two-sided", 0.95, covered, label)
