"""Comparisons for tables that were made in different ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pacdiag
from tests.helpers import assert_same, noisy_logits


def predictions_of(*args, **keywords):
    """Return the class scores behind `score`'s table, wherever they live."""
    return pacdiag.score(*args, **keywords)._predictions


def unequal_members(classes, examples=700):
    """Return the float32 logits of four members, from timid to overconfident, and the labels."""
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=examples)
    logits = 2 * rng.standard_normal((4, examples, classes), dtype=np.float32)
    logits[:, np.arange(examples), labels] += 4
    return logits * np.float32([0.3, 1, 1.5, 6])[:, None, None], labels


def padded_tokens():
    """Return logits [3, 12, 5, 4] that are NaN at the padding, and the keywords for them."""
    logits, labels = noisy_logits()
    logits, labels = logits.reshape(3, 12, 5, 4), labels.reshape(12, 5)
    labels[::2, 3:] = labels[4:8] = -100
    logits[:, labels == -100] = np.nan
    return logits, {"labels": labels, "groups": np.arange(12), "ignore_label": -100}


def columns_by_scipy(probs, labels, weights):
    """Return the columns that `score` should make of float64 probabilities."""
    mixture = np.tensordot(weights, probs, 1)
    return {
        "log_likelihoods": np.log(probs[:, np.arange(len(labels)), labels]),
        "predicted": probs.argmax(-1),
        "confidence": probs.max(-1),
        "entropy": stats.entropy(probs, axis=-1),
        "mixture_predicted": mixture.argmax(-1),
        "mixture_confidence": mixture.max(-1),
        "mixture_entropy": stats.entropy(mixture, axis=-1),
        "mixture_brier": ((mixture - np.eye(probs.shape[-1])[labels]) ** 2).sum(-1),
    }


def assert_same_scores(found, expected, tolerance=1e-12, skip=()):
    for name, value in vars(expected).items():
        if name.startswith("_") or name in skip:
            continue
        other = getattr(found, name)
        if not isinstance(value, np.ndarray):
            assert other == value, name
        elif value.dtype.kind == "f":
            assert other.dtype == value.dtype, name
            assert_allclose(other, value, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(other, value, err_msg=name, strict=value.dtype.kind != "U")


def assert_same_report(found, expected, tolerance=1e-7):
    """The whole report, with the parts that need further passes, but not its notes."""
    assert found.calibrated_regime is not None
    assert_same(*({**r.to_dict(), "notes": []} for r in (found, expected)), tolerance)


def refusal_of(*args, **keywords):
    """Return all that `score` says as it refuses: the code, member, row, facts and message."""
    with pytest.raises(pacdiag.InputError) as caught:
        pacdiag.score(*args, **keywords)
    error = caught.value
    return error.code, error.member, error.row, error.facts, str(error)
