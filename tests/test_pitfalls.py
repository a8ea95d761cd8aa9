"""Faults that users of similar tools have met, each on an input small enough to do by hand."""

import json
import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import pacdiag
from pacdiag.passes.temperature import fit_temperatures
from pacdiag.predictions.assemble import assemble
from tests.helpers import noisy_logits, refused, words


def test_a_confidence_of_one_is_in_the_last_bin():
    scores = pacdiag.score(probs=[[[1, 0, 0]] + 3 * [[0.92, 0.05, 0.03]]], labels=[1, 0, 0, 0])
    assert pacdiag.calibration(scores, bins=10).ece == approx(0.19)
    assert scores.n_classes == 3


@pytest.mark.parametrize(("definition", "ece"), [("top_label", 0.2), ("positive_class", 0.5)])
def test_the_result_says_which_ece_it_is(definition, ece):
    scores = pacdiag.score(probs=[[0.3, 0.7]], labels=[1, 1])
    result = pacdiag.calibration(scores, definition=definition)
    assert (result.ece, result.ece_definition) == (approx(ece), definition)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("logit", [40, 2000])
def test_no_hidden_epsilon(dtype, logit):
    report = pacdiag.diagnose(np.array([[[logit, 0]]], dtype), [1])
    assert report.decomposition.log_loss.ensemble_loss == approx(logit, abs=1e-12)


def test_probabilities_are_mixed_and_not_logits():
    logits = [[[6, 0]], [[0, 2]], [[0, 2]]]
    report = pacdiag.diagnose(logits, [1])
    assert report.decomposition.log_loss.ensemble_loss == approx(0.5310, abs=5e-5)
    assert report.accuracy == 1
    assert pacdiag.combine(logits)[0, 1] == approx(math.exp(-0.5310), abs=5e-5)


@pytest.mark.parametrize("copies", [1, 1000, 300_000])
def test_optimal_weights_do_not_depend_on_the_sample_size(copies):
    likelihoods = np.tile([[0.9, 0.9, 0.1], [0.1, 0.1, 0.9], [0.1, 0.1, 0.1]], copies)
    result = pacdiag.fit_weights(pacdiag.score(log_likelihoods=np.log(likelihoods)))
    assert result.weights == approx([17 / 24, 7 / 24, 0], abs=1e-8)
    assert result.weights[2] == 0
    assert result.converged


def test_the_temperature_moves_from_its_start():
    probs = np.tile(np.float32([0.98, 0.01, 0.01]), (4, 1))
    predictions = assemble(["a"], ["probs"], [probs], [0, 0, 1, 2], None, None)
    assert fit_temperatures(predictions, np.arange(4)) == approx([math.log2(98)], abs=1e-4)


def test_a_nearly_as_good_member_gets_no_weight_and_its_cost_is_shown():
    report = pacdiag.diagnose(log_likelihoods=np.log([[0.80, 0.60], [0.79, 0.59]]))
    assert report.fitted_weights.optimal.weights.tolist() == [1, 0]
    assert report.fitted_weights.optimal.excess_losses == approx([0, 0.015], abs=5e-4)
    assert "+0.0147" in str(report)


def test_one_member():
    report = pacdiag.diagnose(*noisy_logits(members=1))
    assert report.decomposition.log_loss.jensen_gap == 0
    assert report.disagreement is report.regime is None
    assert "needs a pair of members" in report.unavailable["disagreement"]
    assert "needs at least two members" in words(report)


def test_one_example():
    report = pacdiag.diagnose(*noisy_logits(examples=1))
    assert (report.regime.verdict, report.regime.optimal_gain_upper) == ("inconclusive", None)
    parts = json.loads(report.to_json())["decomposition"]["log_loss"]
    assert {value for key, value in parts.items() if key.endswith("_interval")} == {None}


def test_identical_members():
    logits, labels = noisy_logits(members=1, examples=500)
    report = pacdiag.diagnose(logits.repeat(3, axis=0), labels)
    parts = report.decomposition.log_loss
    assert parts.jensen_gap == parts.diversity == parts.tight_diversity == report.disagreement == 0
    assert not parts.corollary_5
    assert report.regime.verdict == "bma"
    assert "equals its best member" in str(report)


def test_swapped_axes(tmp_path, command):
    logits, labels = noisy_logits()
    swapped = logits.transpose(1, 0, 2)
    with refused("label_count", saying="member_axis=1"):
        pacdiag.diagnose(swapped, labels)
    assert pacdiag.diagnose(swapped, labels, member_axis=1) == pacdiag.diagnose(logits, labels)

    np.savez(tmp_path / "all.npz", logits=swapped, labels=labels)
    done = command("diagnose", tmp_path / "all.npz")
    assert done.status == 2
    assert "--member-axis 1" in done.err
    assert command("diagnose", tmp_path / "all.npz", "--member-axis", 1).status == 0
