"""Dependent rows: groups are the units, and count equally."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import special, stats

import pacdiag
from pacdiag.bounds.vote import VOTE_BOUNDS
from pacdiag.numerics.inequalities import kl_upper
from tests.helpers import assert_same, noisy_logits, refused, words

LOGITS, LABELS = noisy_logits(examples=120)
GROUPS = np.random.default_rng(0).integers(25, size=120)


@pytest.mark.parametrize("kind", ["logits", "means"])
def test_repeating_examples_within_their_groups_adds_nothing(kind):
    values, labels = (LOGITS, LABELS) if kind == "logits" else (LOGITS[..., 0], LOGITS[0, :, 1])
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.arange(120).repeat(rng.integers(1, 6, 120)))
    found = pacdiag.diagnose(**{kind: values[:, rows]}, labels=labels[rows], groups=rows)
    expected = pacdiag.diagnose(**{kind: values}, labels=labels)
    assert (found.n_examples, found.n_groups) == (len(rows), 120)
    assert "in 120 groups" in words(found)
    for part in "regime", "decomposition", "fitted_weights", "calibration", "uncertainty":
        assert_same(found.to_dict()[part], expected.to_dict()[part], 1e-6, part)
    assert found.disagreement == approx(expected.disagreement)
    for own, other in zip(found.certificates, expected.certificates, strict=True):
        if other.inequality == "binomial":
            assert own.value == approx(kl_upper(other.empirical, math.log(20) / 120))
        else:
            assert (own.value, own.n_examples) == (approx(other.value), 120)


def group_means(values):
    return np.array([values[..., group == GROUPS].mean(axis=-1) for group in np.unique(GROUPS)]).T


def test_the_evidence_averages_ratios_and_takes_the_least_over_members():
    scores = pacdiag.score(LOGITS, LABELS, groups=GROUPS)
    p, steps, values = np.exp(scores.log_likelihoods), 0.5 ** np.arange(1, 9), []
    for m in range(3):
        prior, others = group_means(p.mean(axis=0) / p[m]), group_means(np.delete(p, m, 0) / p[m])
        towards = sum(np.prod(1 - t + t * prior) for t in steps) / 72
        towards += sum(np.prod(1 - t + t * others, axis=1).sum() for t in steps) / 144
        values.append(prior.prod() / 3 + towards)
    assert pacdiag.regime_test(scores).log_e_value == approx(math.log(min(values)))
    losses = group_means(-np.log(p.mean(axis=0)))
    interval = stats.norm.interval(0.95, losses.mean(), stats.sem(losses))
    assert pacdiag.decompose(scores).ensemble_loss_interval == approx(interval)


def test_a_split_keeps_each_group_whole():
    scores = pacdiag.score(LOGITS, LABELS, groups=GROUPS)
    size = len(np.unique(GROUPS))
    assert pacdiag.certify(scores, bound="split").n_examples == size - size // 5
    assert pacdiag.certify(scores, bound="occam").inequality == "kl"


def test_what_has_no_form_for_groups_is_refused():
    assert (
        "groups" in pacdiag.diagnose(LOGITS, LABELS, groups=GROUPS).unavailable["calibrated_regime"]
    )
    with refused("groups_with_out_of_bag"):
        pacdiag.diagnose(LOGITS, LABELS, groups=GROUPS, out_of_bag=np.ones((3, 120), bool))


def test_error_rates_with_dependent_rows():
    """Member 0 is the truth. A group's rows are copies of two examples, in unequal numbers."""
    rng, draws, size = np.random.default_rng(0), 150, 60
    logits = 2 * rng.normal(size=(1, 2000, 3)) + rng.normal(size=(4, 2000, 3)) * [
        [[0]],
        [[0.4]],
        [[0.4]],
        [[0.4]],
    ]
    probs = special.softmax(logits, -1)
    mixture = probs.mean(axis=0)
    error = 1 - probs[0, range(2000), mixture.argmax(-1)].mean()
    loss, smoothed = (
        -(probs[0] * np.log(q)).sum(-1).mean() for q in (mixture, 0.999 * mixture + 0.001 / 3)
    )
    failures = {"rows": np.zeros(4), "groups": np.zeros(4)}
    for _ in range(draws):
        inputs = rng.integers(2000, size=2 * size)
        labels = (logits[0, inputs] + rng.gumbel(size=(2 * size, 3))).argmax(-1)
        rows = np.arange(2 * size).repeat(rng.integers(1, 100, 2 * size))
        for name, groups in ("rows", None), ("groups", rows // 2):
            scores = pacdiag.score(logits[:, inputs[rows]], labels[rows], groups=groups)
            low, high = pacdiag.decompose(scores).ensemble_loss_interval
            failures[name] += [
                pacdiag.regime_test(scores).verdict == "combination",
                not low < loss < high,
                pacdiag.certify(scores, "zero_one").value < error,
                pacdiag.certify(scores, "log").value < smoothed,
            ]
    print(
        f"\nOf {draws}: false alarms, missed intervals, violated error and log-loss bounds",
        failures,
    )
    allowed = stats.binom.isf(0.001, draws, 0.05)
    assert (failures["groups"] <= allowed).all()
    assert (failures["rows"] > allowed).all()


@pytest.mark.parametrize("bound", VOTE_BOUNDS)
def test_vote_bounds_count_groups(bound):
    rows = np.arange(120).repeat(7)
    grouped = pacdiag.score(LOGITS[:, rows], LABELS[rows], groups=rows.astype(str))
    expected = pacdiag.certify(pacdiag.score(LOGITS, LABELS), "zero_one", bound=bound)
    assert pacdiag.certify(grouped, "zero_one", bound=bound).value == approx(expected.value)
