"""The measures that are computed on request, against other libraries and closed forms."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from scipy import optimize, spatial, special, stats

import pacdiag
from pacdiag.numerics import tiling
from tests.helpers import noisy_logits, refused_with

LOGITS, LABELS = noisy_logits(members=5, examples=200)
RHO = np.array([0.1, 0.3, 0.2, 0.25, 0.15])
SCORES = pacdiag.score(LOGITS, LABELS, weights=RHO)
PROBS = special.softmax(LOGITS, -1)
MIXTURE, TRUE = np.tensordot(RHO, PROBS, 1), PROBS[:, range(200), LABELS]
WRONG = LOGITS.argmax(-1) != LABELS
FIRST, SECOND = map(np.sort, np.split(np.random.default_rng(0).permutation(200), 2))


@pytest.fixture(autouse=True)
def several_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_SIZE", 300)


def q_statistic(i, j):
    odds = stats.contingency.odds_ratio(
        stats.contingency.crosstab(WRONG[i], WRONG[j]).count, kind="sample"
    )
    return (odds.statistic - 1) / (odds.statistic + 1)


@pytest.mark.parametrize(
    ("measure", "pair"),
    [
        ("disagreement", lambda i, j: spatial.distance.hamming(*LOGITS[[i, j]].argmax(-1))),
        ("double_fault", lambda i, j: (WRONG[i] & WRONG[j]).mean()),
        ("error_correlation", lambda i, j: np.corrcoef(WRONG[[i, j]])[0, 1]),
        ("q_statistic", q_statistic),
        ("kl", lambda i, j: stats.entropy(PROBS[i], PROBS[j], axis=1).mean()),
    ],
)
def test_pairwise_measures(measure, pair):
    result, pairs = pacdiag.diversity(SCORES, measure), list(itertools.permutations(range(5), 2))
    assert [result.matrix[p] for p in pairs] == approx([pair(*p) for p in pairs])
    assert result.mean == approx(np.mean([pair(*p) for p in pairs]))


def test_pairwise_edge_cases():
    hard = pacdiag.score(probs=[[[1.0, 0.0]], [[0.5, 0.5]]], labels=[0])
    assert pacdiag.diversity(hard, "kl").to_dict()["matrix"] == [[0, math.log(2)], ["inf", 0]]
    assert pacdiag.diversity(hard, "q_statistic").mean is None
    gaussians = pacdiag.score(means=[[0.0], [1.0]], scales=[1.0, 2.0])
    expected = stats.norm.expect(lambda x: stats.norm.logpdf(x) - stats.norm.logpdf(x, 1, 2))
    assert pacdiag.diversity(gaussians, "kl").matrix[0, 1] == approx(expected)
    means = pacdiag.score(means=LOGITS[..., 0], labels=LOGITS[0, :, 1])
    expected = np.corrcoef(LOGITS[..., 0] - LOGITS[0, :, 1])
    assert_allclose(pacdiag.diversity(means, "error_correlation").matrix, expected)
    with refused_with("too_few_members"):
        pacdiag.diversity(pacdiag.score(LOGITS[:1]))


def test_the_limit_curves_are_those_of_spoilt_and_independent_members():
    rng, n = np.random.default_rng(0), 200_000
    base, independent = ((rng.random(n) < error) * rng.integers(1, 5, n) for error in (0.2, 0.35))
    spoilt = np.where(rng.random(n) < 0.3, rng.integers(5, size=n), base)
    votes = [spoilt, base, independent]
    result = pacdiag.normalised_diversity(pacdiag.score(votes=votes, labels=0 * base, classes=5))
    lower, upper = result.limits(result.accuracies)
    assert result.base == 1
    assert result.diversities == approx([lower[0], 0, upper[2]], abs=0.01)


@pytest.mark.parametrize("kind", ["logits", "votes", "means"])
def test_pca(kind):
    decomposition = pytest.importorskip("sklearn.decomposition")
    given, features = {
        "logits": (LOGITS, PROBS),
        "votes": (LOGITS.argmax(-1), np.eye(4)[LOGITS.argmax(-1)]),
        "means": (LOGITS[..., 0], LOGITS[..., 0]),
    }[kind]
    result, pca = (
        pacdiag.embed(pacdiag.score(**{kind: given})),
        decomposition.PCA(2, svd_solver="full"),
    )
    expected = pca.fit_transform(features.reshape(5, -1) / math.sqrt(200))
    assert_allclose(abs(result.coordinates), abs(expected), atol=1e-9)
    assert_allclose(result.explained, pca.explained_variance_ratio_)


def test_tsne_keeps_the_checkpoints_of_a_run_together():
    pytest.importorskip("sklearn")
    noise = 0.1 * np.random.default_rng(0).normal(size=(18, 200, 4))
    points = pacdiag.embed(pacdiag.score(LOGITS[:3].repeat(6, axis=0) + noise), "tsne").coordinates
    nearest = spatial.KDTree(points).query(points, 6)[1]
    assert (nearest // 6 == np.arange(18)[:, None] // 6).all()


@pytest.mark.parametrize("loss", ["log", "zero_one"])
def test_leave_one_out(loss):
    result = pacdiag.leave_one_out(SCORES, loss)
    for m in range(5):
        rest = RHO * (np.arange(5) != m) / (1 - RHO[m])
        without, whole = (pacdiag.decompose(SCORES, loss, weights=w) for w in (rest, RHO))
        assert result.costs[m] == approx(without.ensemble_loss - whole.ensemble_loss)
    if loss == "log":
        change = np.log(RHO @ TRUE / (rest @ TRUE))
        assert_allclose(
            result.intervals[-1], stats.norm.interval(0.95, change.mean(), stats.sem(change))
        )


def test_a_member_far_behind_keeps_its_exact_loss():
    result = pacdiag.leave_one_out(pacdiag.score(log_likelihoods=[[-1.0], [-2001.0]]))
    assert result.costs == approx([2000 - math.log(2), -math.log(2)])


def test_the_size_curve_of_the_squared_loss_has_a_closed_form():
    scores = pacdiag.score(means=LOGITS[..., 0], labels=LOGITS[0, :, 1])
    parts, curve, k = pacdiag.decompose(scores), pacdiag.size_curve(scores), np.arange(1, 6)
    assert_allclose(curve.mean, parts.ensemble_loss + parts.diversity * (5 - k) / (4 * k))
    assert (curve.lowest[0], curve.highest[0]) == approx(
        (parts.member_losses.min(), parts.member_losses.max())
    )
    assert pacdiag.size_curve(scores, subsets=6).n_subsets == (5, 6, 6, 5, 1)


def test_pruning_chooses_on_one_half_and_scores_on_the_other():
    def loss(members, rows):
        return -np.log(TRUE[list(members)].mean(axis=0)[rows]).mean()

    result = pacdiag.prune(SCORES, tolerance=0.03)
    size, enough = len(result.members), 0.03 - np.log(RHO @ TRUE[:, FIRST]).mean()
    assert 1 < size < 5
    assert loss(result.members, FIRST) <= enough
    assert min(loss(fewer, FIRST) for fewer in itertools.combinations(range(5), size - 1)) > enough
    assert result.cost == approx(
        loss(result.members, SECOND) + np.log(RHO @ TRUE[:, SECOND]).mean()
    )
    assert not pacdiag.prune(pacdiag.score(*noisy_logits(members=40, examples=2000))).exhaustive


def test_gap_sources():
    gaps = np.log(RHO @ TRUE) - RHO @ np.log(TRUE)
    result = pacdiag.gap_sources(SCORES, largest=3)
    assert result.class_gaps == approx(np.bincount(LABELS, gaps) / np.bincount(LABELS))
    assert result.examples == tuple(np.argsort(-gaps)[:3])
    assert result.largest_share == approx(np.sort(gaps)[-3:].sum() / gaps.sum())


@pytest.mark.parametrize(
    ("binning", "strategy"), [("equal_width", "uniform"), ("equal_mass", "quantile")]
)
def test_reliability(binning, strategy):
    curve = pytest.importorskip("sklearn.calibration").calibration_curve
    right = MIXTURE.argmax(-1) == LABELS
    accuracy, confidence = curve(right, MIXTURE.max(-1), n_bins=8, strategy=strategy)
    result = pacdiag.reliability(SCORES, bins=8, binning=binning)
    assert_allclose([result.accuracy, result.confidence], [accuracy, confidence])
    ece = np.average(abs(accuracy - confidence), weights=result.counts)
    assert result.ece == pacdiag.calibration(SCORES, bins=8, binning=binning).ece == approx(ece)
    for n, share, interval in zip(result.counts, accuracy, result.intervals, strict=True):
        assert_allclose(interval, stats.binomtest(round(n * share), n).proportion_ci(), atol=1e-9)


def test_class_wise_ece_is_the_mean_of_one_against_the_rest():
    def ece(probs):
        tables = (pacdiag.score(probs=[probs[:, k]], labels=k == LABELS) for k in range(4))
        return np.mean([pacdiag.calibration(t, definition="positive_class").ece for t in tables])

    result = pacdiag.calibration(SCORES, definition="class_wise")
    assert [result.ece, *result.member_eces] == approx([ece(MIXTURE), *map(ece, PROBS)])


@pytest.mark.parametrize("scaled", ["pooled", "members"])
def test_temperature_scaling(scaled):
    def loss(probs, rows):
        return -np.log(probs[rows, LABELS[rows]]).mean()

    def fitted(logits):
        objective = lambda t: loss(special.softmax(logits / t, -1), FIRST)  # noqa: E731
        return optimize.minimize_scalar(objective, bounds=(0.05, 20), options={"xatol": 1e-9}).x

    logits, weights = (np.log(MIXTURE)[None], [1]) if scaled == "pooled" else (LOGITS, RHO)
    temperatures = np.array([fitted(each) for each in logits])
    after = np.tensordot(weights, special.softmax(logits / temperatures[:, None, None], -1), 1)
    result = pacdiag.temperature_scaling(SCORES, scaled)
    assert result.temperatures == approx(temperatures, rel=1e-4)
    assert (result.loss_before, result.loss_after) == approx(
        (loss(MIXTURE, SECOND), loss(after, SECOND)), rel=1e-4
    )
    table = pacdiag.score(probs=[after[SECOND]], labels=LABELS[SECOND])
    assert result.ece_after == approx(pacdiag.calibration(table).ece, abs=1e-4)
    with refused_with("not_held_out", option="test"):
        pacdiag.temperature_scaling(SCORES, test=SCORES)


def test_coverage():
    right = (MIXTURE.argmax(-1) == LABELS)[np.argsort(-MIXTURE.max(-1))]
    result, expected = pacdiag.coverage(SCORES), right.cumsum() / np.arange(1, 201)
    assert_allclose([*result.accuracy, result.area], [*expected, expected.mean()])


def test_auroc_with_ties():
    other = np.concatenate([0.7 * noisy_logits(5, 80, seed=1)[0], LOGITS[:, :40]], axis=1)
    probs = special.softmax(np.concatenate([LOGITS, other], axis=1), -1)
    total = stats.entropy(np.tensordot(RHO, probs, 1), axis=-1)
    result = pacdiag.ood_detection(SCORES, pacdiag.score(other))
    for auroc, values in [
        (result.total_auroc, total),
        (result.epistemic_auroc, total - RHO @ stats.entropy(probs, axis=-1)),
    ]:
        expected = stats.mannwhitneyu(values[200:].round(10), values[:200].round(10)).statistic
        assert auroc == approx(expected / (120 * 200), abs=1e-3)


def test_the_auroc_interval_covers():
    rng, truth = np.random.default_rng(0), stats.norm.cdf(1 / math.sqrt(2))

    def table(shift, n):
        return pacdiag.score(means=np.zeros((1, n)), scales=np.exp(rng.normal(shift, 1, (1, n))))

    ends = np.array(
        [
            pacdiag.ood_detection(table(0, 200), table(1, 100)).total_auroc_interval
            for _ in range(400)
        ]
    )
    missed = ((truth < ends[:, 0]) | (ends[:, 1] < truth)).sum()
    assert stats.binomtest(int(missed), 400, 0.05).pvalue > 0.001


def test_fidelity_for_classes():
    result = pacdiag.fidelity(SCORES, pacdiag.score(probs=PROBS[:1]))
    assert result.agreement == (MIXTURE.argmax(-1) == PROBS[0].argmax(-1)).mean()
    assert result.total_variation == approx(abs(MIXTURE - PROBS[0]).sum(-1).mean() / 2)
    with refused_with("other_examples", field="labels", saying="the reference"):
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


def test_repeated_rows_in_groups_change_nothing():
    rows = np.arange(200).repeat(np.random.default_rng(0).integers(1, 4, 200))
    grouped = pacdiag.score(LOGITS[:, rows], LABELS[rows], weights=RHO, groups=rows)
    for number in (
        lambda s: pacdiag.diversity(s, "kl").mean,
        lambda s: pacdiag.diversity(s, "q_statistic").mean,
        lambda s: pacdiag.embed(s).coordinates,
        lambda s: pacdiag.leave_one_out(s).intervals,
        lambda s: pacdiag.prune(s).cost_interval,
        lambda s: pacdiag.gap_sources(s).class_intervals,
        lambda s: pacdiag.reliability(s).accuracy,
        lambda s: pacdiag.calibration(s, definition="class_wise").ece,
        lambda s: pacdiag.coverage(s).area,
    ):
        assert_allclose(number(grouped), number(SCORES))
