"""How often each certificate falls below the exactly known risk of the predictor that it names.

Run with ``-s`` to see the rates. A large delta makes an excess of failures show in few draws. The
controls are bounds that are wrong on purpose, and show that the same draws would expose them.
"""

import math
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
from scipy import special

import pacdiag
from tests.simulate import Population, certain_members, noisy_members, rate_is

DELTA = 0.2
SOFT = ["first_order", "lambda", "tandem", "cctnd"]
TUNABLE = [*SOFT, "disagreement", "ccpbb", "ccpbub", "ccpbskl"]
BOUNDS = {"vote": [*TUNABLE, "c1", "c2", "ctd"], "average": SOFT}

certify = partial(pacdiag.certify, loss="zero_one", delta=DELTA)


def true_risk(population, certificate):
    """Return the risk of what a certificate says that it covers, without the package's mixing."""
    probs, classes = population.probs, population.truth.shape[1]
    if certificate.predictor == "vote":
        probs = np.eye(classes)[probs.argmax(axis=2)]
    shares = np.tensordot(certificate.weights, probs, 1)
    if certificate.loss == "log":
        losses = -np.log((1 - certificate.smoothing) * shares + certificate.smoothing / classes)
    else:
        lowest_leader = (shares >= shares.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1)
        losses = lowest_leader[:, None] != np.arange(classes)
    return population.expect(losses[population.truth > 0])


class Tally:
    """The values of certificates and of controls, beside the true risks."""

    def __init__(self, population=None):
        self.population = population
        self.sound, self.controls = defaultdict(list), defaultdict(list)

    def add(self, label, certificate, risk=None):
        risk = true_risk(self.population, certificate) if risk is None else risk
        self.sound[label].append((certificate.value, risk))

    def control(self, label, certificate, value=None, risk=None):
        risk = true_risk(self.population, certificate) if risk is None else risk
        self.controls[label].append((certificate.value if value is None else value, risk))

    def check(self, title, *, within=math.inf):
        """Only the controls fail too often, and the bounds are ``within`` a factor of the risk."""
        assert self.sound
        faults = []
        for rows, wrong in (self.sound, False), (self.controls, True):
            for label, pairs in rows.items():
                values, risks = np.transpose(pairs)
                name = f"{title}, {'CONTROL ' * wrong}{label}"
                if rate_is("greater", DELTA, ~(values >= risks), name) != wrong:
                    faults.append(name)
                print(f"mean bound {values.mean():.3f}, risk {risks.mean():.3f}", end="")
                if values.mean() / risks.mean() > within:
                    faults.append(f"{name} is too loose to test")
        assert not faults


def knife_edge(rate=0.3, inputs=200):
    """Two members, never wrong together, whose ties are errors: Markov's inequality is exact."""
    wrong = (np.arange(inputs) < rate * inputs) & (np.arange(inputs) % 2 == [[0], [1]])
    ones = 1.0 - wrong
    return Population(np.tile([0.0, 1.0], (inputs, 1)), np.stack([1 - ones, ones], axis=-1))


def overruled(inputs=200):
    """A faint majority that is always right, and a confident member that often outweighs it."""
    ones = np.full((3, inputs), 0.51)
    ones[:, inputs // 4 :] = 1
    ones[0, : inputs // 4] = 0
    return Population(np.tile([0.0, 1.0], (inputs, 1)), np.stack([1 - ones, ones], axis=-1))


def unequal_members(rng):
    """Members of varied quality, with labels clean enough that second-order bounds are below 1."""
    noisy = noisy_members(rng, [0.5, 0.7, 1, 3], sharpness=4, classes=3)
    return Population(special.softmax(10 * np.log(noisy.truth), axis=1), noisy.probs)


#: A population, and the size of its samples.
PROBLEMS = {
    "unequal": lambda rng: (unequal_members(rng), 500),
    "worse than chance": lambda rng: (certain_members(rng, 5, 0.6), 300),
    "small n": lambda rng: (certain_members(rng, 5, 0.2), 8),
}


def add_vote_bounds(tally, scores, predictor, **options):
    """Add each bound, the least of them all, and whichever is the default."""
    names = BOUNDS[predictor]
    for name in names:
        tally.add(name, certify(scores, bound=name, predictor=predictor, **options))
    tally.add("best of all", certify(scores, bound=names, predictor=predictor, **options))
    tally.add("default", certify(scores, predictor=predictor, **options))


@pytest.mark.parametrize("predictor", BOUNDS)
def test_vote_bounds_where_they_are_nearly_tight(predictor):
    rng, tally = np.random.default_rng(1), Tally(population := knife_edge())
    for _ in range(60):
        scores = population.class_scores(rng, 5000)
        add_vote_bounds(tally, scores, predictor)
        for name in "first_order", "tandem", "cctnd":
            found = certify(scores, bound=name, predictor=predictor)
            tally.control(f"{name} without slack", found, found.empirical)
    tally.check(f"tight, {predictor}", within=2)


@pytest.mark.parametrize("predictor", BOUNDS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_vote_bounds_at_weights_tuned_on_the_same_examples(problem, predictor):
    rng = np.random.default_rng(2)
    population, n = PROBLEMS[problem](rng)
    tally = Tally(population)
    for _ in range(12):
        scores = population.class_scores(rng, n)
        fit = partial(pacdiag.fit_weights, scores, loss="zero_one", predictor=predictor)
        tuned = {
            name: fit(name, delta=DELTA).weights for name in BOUNDS[predictor] if name in TUNABLE
        }
        for name in [*BOUNDS[predictor], None]:
            weights = tuned.get(name, tuned["tandem"])
            found = certify(scores, bound=name, predictor=predictor, weights=weights)
            tally.add(name or "default", found)
    tally.check(f"tuned, {problem}, {predictor}")


@pytest.mark.parametrize("predictor", BOUNDS)
def test_the_luckiest_pair_of_many_members_is_paid_for(predictor):
    rng = np.random.default_rng(3)
    tally = Tally(population := certain_members(rng, 100, 0.3))
    for _ in range(40):
        scores = population.class_scores(rng, 40)
        weights = np.zeros(100)
        weights[(scores.predicted != scores.labels).sum(axis=1).argsort(kind="stable")[:2]] = 0.5
        add_vote_bounds(tally, scores, predictor, weights=weights)
        options = {"predictor": predictor, "weights": weights, "weights_fixed": True}
        tally.control("called fixed", certify(scores, **options))
    tally.check(f"luckiest pair, {predictor}")


def test_only_soft_forms_cover_an_average_that_overrules_the_vote():
    rng, tally = np.random.default_rng(4), Tally(population := overruled())
    for _ in range(60):
        scores = population.class_scores(rng, 2000)
        add_vote_bounds(tally, scores, "average")
        soft = certify(scores, bound="tandem", predictor="average")
        tally.control("the vote's bound", soft, certify(scores, bound="tandem").value)
    tally.check("overruled")


@pytest.mark.parametrize("predictor", BOUNDS)
@pytest.mark.parametrize("n", [30, 5000])
def test_out_of_bag_bounds_for_members_that_memorise(n, predictor):
    """Each member is right on its bootstrap sample, whose inputs never recur in new data."""
    rng, tally = np.random.default_rng(5), Tally(population := knife_edge())
    for _ in range(50):
        inputs, labels = population.draw(rng, n)
        unseen = rng.multinomial(n, np.full(n, 1 / n), size=2) == 0
        probs = np.where(unseen[..., None], population.probs[:, inputs], np.eye(2)[labels])
        scores = pacdiag.score(probs=probs, labels=labels, out_of_bag=unseen)
        add_vote_bounds(tally, scores, predictor)
        weights = pacdiag.fit_weights(scores, "tandem", predictor=predictor, delta=DELTA).weights
        tally.add("default, tuned", certify(scores, predictor=predictor, weights=weights))
        if n > 30:
            unmasked = pacdiag.score(probs=probs, labels=labels)
            tally.control("no masks", certify(unmasked, bound="tandem", predictor=predictor))
    tally.check(f"out of bag, n = {n}, {predictor}")


@pytest.mark.parametrize("n", [30, 2000])
def test_disagreement_with_unlabelled_examples(n):
    rng, tally = np.random.default_rng(6), Tally(population := knife_edge())
    for _ in range(100):
        scores, (inputs, _) = population.class_scores(rng, n), population.draw(rng, 5000)
        unlabelled = pacdiag.score(probs=population.probs[:, inputs])
        tally.add(
            "disagreement", found := certify(scores, bound="disagreement", unlabelled=unlabelled)
        )
        tally.control("without slack", found, found.empirical)
    tally.check(f"unlabelled, n = {n}")


@pytest.mark.parametrize("predictor", BOUNDS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_direct_certificates_at_fixed_weights(problem, predictor):
    rng = np.random.default_rng(7)
    population, n = PROBLEMS[problem](rng)
    tally, weights = Tally(population), rng.dirichlet(np.full(len(population.probs), 5))
    for _ in range(200):
        scores = population.class_scores(rng, n)
        direct = partial(certify, scores, predictor=predictor)
        tally.add("default", found := direct())
        tally.add("given weights", direct(bound="direct", weights=weights, weights_fixed=True))
        tally.control("without slack", found, found.empirical)
    tally.check(f"direct, {problem}, {predictor}")


@pytest.mark.parametrize("predictor", BOUNDS)
@pytest.mark.parametrize("problem", ["overfitting", *PROBLEMS])
def test_certificates_that_tune_their_own_weights(problem, predictor):
    rng, overfitting = np.random.default_rng(8), problem == "overfitting"
    population, n = (certain_members(rng, 30, 0.5), 60) if overfitting else PROBLEMS[problem](rng)
    tally = Tally(population)
    for _ in range(30):
        scores = population.class_scores(rng, n)
        own = partial(certify, scores, predictor=predictor)
        for name in "split", "cross", "occam":
            tally.add(name, own(bound=name))
        if overfitting:
            best = np.eye(30)[(scores.predicted != scores.labels).sum(axis=1).argmin()]
            tally.control("called fixed", own(weights=best, weights_fixed=True))
    tally.check(f"own weights, {problem}, {predictor}")


@pytest.mark.parametrize("inequality", ["bernstein", "kl"])
@pytest.mark.parametrize("problem", ["tight", "overfitting", *PROBLEMS])
def test_split_and_cross_for_the_log_loss(problem, inequality):
    rng = np.random.default_rng(9)
    if problem in PROBLEMS:
        population, n = PROBLEMS[problem](rng)
    elif problem == "tight":
        population, n = certain_members(rng, 2, 0.5), 2000
    else:
        population, n = certain_members(rng, 30, 0.9), 40
    tally = Tally(population)
    for _ in range(60):
        scores = population.scores(rng, n)
        for name in "split", "cross":
            tally.add(name, found := certify(scores, loss="log", bound=name, inequality=inequality))
        if problem == "tight":
            tally.control("without slack", found, found.empirical)
    tally.check(
        f"log loss, {problem}, {inequality}", within=1.2 if problem == "tight" else math.inf
    )


def test_the_least_of_several_bounds_shares_delta():
    """With one member, each of these bounds is nearly exact, so their least must be paid for."""
    rng = np.random.default_rng(10)
    tally = Tally(population := certain_members(rng, 1, 0.3))
    for _ in range(400):
        scores = population.class_scores(rng, 500)
        least = partial(certify, scores, bound=["direct", "split", "cross"])
        tally.add("shared", least())
        tally.control("not shared", least(delta=3 * DELTA))
    tally.check("least of three", within=1.1)


def posterior_certificate(right, loss, **options):
    """Certify draws that give the label probability 1 where ``right``, and 0 elsewhere."""
    scores = pacdiag.score(probs=right.astype(float), labels=np.ones(right.shape[1], int))
    return certify(scores, loss=loss, bound="posterior", **options)


def gibbs_risk(error, certificate):
    if certificate.loss == "zero_one":
        return error
    floor = certificate.smoothing / 2
    return -error * math.log(floor) - (1 - error) * math.log1p(-floor)


@pytest.mark.parametrize("loss", ["zero_one", "log"])
@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("n", [10, 500])
def test_a_posterior_that_memorises_its_examples(n, fresh, loss):
    """The prior tosses a coin for each input, and the posterior biases the coins of those seen."""
    rng, tally, inputs, bias, members = np.random.default_rng(11), Tally(), 50_000, 0.9, 50
    for _ in range(40):
        seen, which = np.unique(rng.integers(inputs, size=n), return_inverse=True)
        kl = len(seen) * special.rel_entr([bias, 1 - bias], 0.5).sum()
        right = rng.random((members, n)) < bias
        right, draws = (right, right.size) if fresh else (right[:, which], None)
        found = posterior_certificate(right, loss, kl=kl, draws=draws)
        risk = gibbs_risk(0.5 - (bias - 0.5) * len(seen) / inputs, found)
        tally.add("posterior", found, risk)
        if n > 10:
            tally.control("no KL", posterior_certificate(right, loss, kl=0, draws=draws), risk=risk)
    tally.check(f"memorising, n = {n}, {'fresh' if fresh else 'shared'} draws, {loss}")


@pytest.mark.parametrize("loss", ["zero_one", "log"])
def test_shared_draws_from_a_posterior_count_once(loss):
    """A draw is always right or always wrong, so more examples say nothing more of the others."""
    rng, tally, error, shape = np.random.default_rng(12), Tally(), 0.3, (10, 2000)
    for _ in range(150):
        shared, fresh = np.tile(rng.random((10, 1)) >= error, 2000), rng.random(shape) >= error
        found = posterior_certificate(shared, loss, kl=0)
        tally.add("shared", found, risk := gibbs_risk(error, found))
        tally.add("fresh", posterior_certificate(fresh, loss, kl=0, draws=fresh.size), risk)
        miscounted = posterior_certificate(shared, loss, kl=0, draws=shared.size)
        tally.control("shared, called fresh", miscounted, risk=risk)
    tally.check(f"all or nothing, {loss}")
