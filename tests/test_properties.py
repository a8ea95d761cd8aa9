"""What must hold for every input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import pacdiag
from pacdiag.losses.log import LogLoss
from pacdiag.numerics import tiling
from pacdiag.numerics.grouping import Grouping
from tests.helpers import assert_same, noisy_logits

# Ordinary values, nearly equal ones (where h cancels), tiny likelihoods and hard zeros.
LOG_LIKELIHOODS = arrays(
    np.float64,
    array_shapes(min_dims=2, max_dims=2, max_side=6),
    elements=st.floats(-8, 0) | st.floats(-1e-6, 0) | st.floats(-900, 0) | st.just(-np.inf),
)
SEEDS = st.integers(0, 2**32 - 1)
PROBLEMS = st.builds(
    noisy_logits, st.integers(2, 5), st.integers(20, 50), st.sampled_from([2, 3, 10, 60]), SEEDS
)


def sparse_weights(size, seed):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(size, 0.3)) * (rng.random(size) < 0.8)
    weights[rng.integers(size)] += 1e-3
    return weights / weights.sum()


@given(LOG_LIKELIHOODS, SEEDS)
def test_the_chain_holds_on_every_example(table, seed):
    terms = LogLoss(table, Grouping(table.shape[1])).terms(sparse_weights(len(table), seed))
    assert (terms.diversity >= 0).all()
    assert (terms.diversity <= terms.tight_diversity + 1e-12).all()
    possible = terms.ensemble_loss < np.inf
    assert (terms.tight_diversity <= terms.jensen_gap + 1e-12)[possible].all()
    assert (terms.tight_diversity[~possible] == 0).all()


@given(LOG_LIKELIHOODS, SEEDS)
def test_any_likelihoods_give_a_report_that_prints_and_loads_back(table, seed):
    weights = sparse_weights(len(table), seed)
    report = pacdiag.diagnose(log_likelihoods=table, classes=3, weights=weights)
    assert pacdiag.Report.from_json(report.to_json()) == report
    assert "nan" not in str(report).lower()
    parts = report.decomposition.log_loss
    assert not parts.corollary_5 or parts.gain > 0


def invariants(report, order=slice(None)):
    """The numbers that do not depend on how ties fall, with the members in the given order."""
    log, regime = report.decomposition.log_loss, report.regime
    return np.hstack([
        log.gibbs_loss, log.ensemble_loss, log.diversity, log.tight_diversity, log.gain,
        log.member_losses[order], log.jensen_gap_interval,
        regime.log_e_value, regime.optimal_gain, regime.optimal_gain_upper,
        regime.cross_validated_gain,
        *(result.weights[order] for result in vars(report.fitted_weights).values()),
        [c.value for c in report.certificates if c.loss == "log"],
        report.accuracy, report.disagreement, report.calibration.ece,
        report.calibration.brier_score, report.uncertainty.epistemic,
        report.decomposition.zero_one_loss.diversity,
    ])  # fmt: skip


@given(PROBLEMS, SEEDS)
def test_order_of_members_and_classes_and_a_shift_of_logits_change_nothing(problem, seed):
    logits, labels = problem
    rng = np.random.default_rng(seed)
    members, classes = rng.permutation(len(logits)), rng.permutation(logits.shape[2])
    weights = rng.dirichlet(np.ones(len(logits)))
    shifted = logits + rng.uniform(-1000, 1000, (*logits.shape[:2], 1))
    report = pacdiag.diagnose(logits, labels, weights=weights)
    other = pacdiag.diagnose(
        shifted[members][:, :, classes], classes.argsort()[labels], weights=weights[members]
    )
    assert invariants(other) == pytest.approx(invariants(report, members), abs=1e-6)
    assert other.regime.verdict == report.regime.verdict
    votes = report.decomposition.zero_one_loss, other.decomposition.zero_one_loss
    assert votes[0].tied_share == votes[1].tied_share == 0
    assert votes[0].ensemble_loss == votes[1].ensemble_loss


@given(PROBLEMS, SEEDS)
def test_the_evidence_ignores_weights_and_row_order(problem, seed):
    logits, labels = problem
    rows = np.random.default_rng(seed).permutation(len(labels))
    other = pacdiag.score(logits[:, rows], labels[rows], weights=sparse_weights(len(logits), seed))
    expected = pacdiag.regime_test(pacdiag.score(logits, labels)).log_e_value
    assert pacdiag.regime_test(other).log_e_value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("classes", [3, 60])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tile_size_and_thread_count_change_nothing(classes, dtype, monkeypatch):
    logits, labels = noisy_logits(4, 401, classes)

    def report(tile_size, threads):
        monkeypatch.setattr(tiling, "TILE_SIZE", tile_size)
        monkeypatch.setenv("PACDIAG_THREADS", str(threads))
        return pacdiag.diagnose(logits.astype(dtype), labels).to_dict()

    whole = report(1 << 20, 1)
    assert whole["calibrated_regime"] is not None
    assert_same(report(1, 1), whole, 1e-7)
    assert_same(report(700, 1), whole, 1e-7)
    assert report(700, 3) == report(700, 1)
