"""Every way to hand over predictions in Python, and the refusals."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pacdiag
from tests.helpers import assert_same, noisy_logits, refused

LOGITS, LABELS = noisy_logits()
PROBS = special.softmax(LOGITS, -1)
NAMES = np.array(["dog", "cat", "emu", "ant"])


@pytest.mark.parametrize(
    "arguments",
    [
        {"logits": list(LOGITS)},
        {"logits": LOGITS.tolist()},
        {"logits": dict(enumerate(LOGITS))},
        {"logits": np.asfortranarray(LOGITS)},
        {"logits": LOGITS.astype(">f8")},
        {"logits": np.log(PROBS)},
        {"logits": LOGITS.transpose(1, 2, 0), "member_axis": -1},
        {"logits": None, "probs": PROBS},
        {"labels": LABELS.astype(float)},
        {"labels": LABELS.astype(np.uint8)[:, None]},
        {"labels": np.eye(4)[LABELS]},
        {"labels": NAMES[LABELS], "classes": NAMES.tolist()},
        {"labels": NAMES[LABELS].astype(object), "classes": NAMES},
        {"labels": 10 - LABELS, "classes": [10, 9, 8, 7]},
        {"classes": NAMES},
        {"classes": 4, "weights": {"2": 1 / 3, "0": 1 / 3, "1": 1 / 3}},
    ],
)
def test_other_forms_give_the_same_report(arguments):
    report = pacdiag.diagnose(**{"logits": LOGITS, "labels": LABELS, **arguments})
    assert_same(report.to_dict(), pacdiag.diagnose(LOGITS, LABELS).to_dict(), 1e-7)


def test_binary_scores_without_a_class_axis():
    logits, labels = noisy_logits(classes=2)
    expected = pacdiag.diagnose(logits, labels).to_dict()
    odds = logits[..., 1] - logits[..., 0]
    for report in (
        pacdiag.diagnose(odds, labels),
        pacdiag.diagnose(odds[..., None], labels.astype(bool)),
        pacdiag.diagnose(probs=special.expit(odds), labels=2 * labels - 1, classes=[-1, 1]),
    ):
        assert_same(report.to_dict(), expected, 1e-7)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_torch_tensors(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(LOGITS).to(getattr(torch, dtype)).requires_grad_()
    expected = pacdiag.diagnose(tensor.detach().float().numpy(), LABELS)
    assert pacdiag.diagnose(tensor, torch.tensor(LABELS)) == expected
    assert pacdiag.diagnose(list(tensor), list(torch.tensor(LABELS))) == expected


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays(dtype):
    jnp = pytest.importorskip("jax.numpy")
    array = jnp.asarray(LOGITS, dtype=dtype)
    expected = pacdiag.diagnose(np.asarray(array.astype("float32")), LABELS)
    assert pacdiag.diagnose(array, jnp.asarray(LABELS)) == expected
    assert pacdiag.diagnose(list(array), LABELS) == expected


def test_no_framework_is_imported():
    script = (
        "import sys, pacdiag; print(pacdiag.diagnose([[[3., 0.]], [[0., 2.]]], [0]));"
        "assert not {'torch', 'jax', 'matplotlib', 'pandas'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_rounded_probabilities_are_renormalised_with_a_note():
    scores = pacdiag.score(probs=[[[0.333, 0.333, 0.333]]], labels=[0])
    assert_allclose(scores.log_likelihoods, -np.log(3))
    assert "Renormalised" in scores.notes[0]


def test_logits_that_look_like_probabilities_are_used_as_given_with_a_warning():
    with pytest.warns(UserWarning, match="'b' look like probabilities") as caught:
        report = pacdiag.diagnose({"a": LOGITS[0], "b": PROBS[1]}, LABELS)
    assert caught[0].filename == __file__
    assert "look like probabilities" in report.warnings[0]
    loss = -special.log_softmax(PROBS[1], -1)[range(60), LABELS].mean()
    assert report.decomposition.log_loss.member_losses[1] == pytest.approx(loss)


def changed(array, place, value):
    array = array.astype(np.result_type(array, value))
    array[place] = value
    return array


TABLE = LOGITS[..., 0]
REFUSALS = [
    ({"logits": changed(LOGITS, (1, 7, 2), np.nan)}, "Member '1', example 7, class 2: found NaN"),
    ({"logits": changed(LOGITS, (2, 5, 0), np.inf)}, "Member '2', example 5, class 0: found inf"),
    ({"logits": changed(LOGITS, (0, 3), -np.inf)}, "Member '0', example 3: every logit is -inf"),
    ({"probs": changed(PROBS, (1, 7, 2), np.nan)}, "Member '1', example 7, class 2: found NaN"),
    ({"probs": changed(PROBS, (2, 9), 0.2)}, "Member '2', example 9: .* sum to 0.8,"),
    ({"probs": changed(PROBS, (2, 9), 0.0)}, "Member '2', example 9: .* sum to 0,"),
    ({"probs": changed(PROBS, (0, 4), np.array([0.6, 0.5, -0.1, 0]))}, "4, class 2: found -0.1"),
    ({"probs": LOGITS}, "Member '0', example 0.* use logits="),
    ({"probs": [[0.5, 1.2]], "labels": [0, 1]}, "Member '0', example 1: found 1.2"),
    ({"log_likelihoods": changed(TABLE, (1, 3), np.nan)}, "Member '1', example 3: found NaN"),
    ({"log_likelihoods": [[-1, 0.5]], "labels": None, "classes": 2}, "1: .* cannot be positive"),
    ({"means": changed(TABLE, (2, 3), np.inf)}, "Member '2', example 3: found inf"),
    ({"means": TABLE, "labels": changed(TABLE[0], 4, np.nan)}, "Labels, example 4: found NaN"),
    ({"means": TABLE, "scales": [1, 0, 1]}, "Scales of member '1'.* must be positive"),
    ({"means": TABLE, "scales": [1, 1]}, "scales are given for 2 members"),
    ({"votes": TABLE}, "Member '0', example 0: .* not a whole number"),
    ({"logits": LOGITS, "labels": changed(LABELS, 8, 4)}, "example 8: 4 is out of range"),
    ({"logits": LOGITS, "labels": changed(LABELS, 8, -1)}, "example 8: -1 is out of range"),
    ({"logits": LOGITS, "labels": changed(LABELS, 8, np.nan)}, "example 8: nan is not a class"),
    ({"logits": LOGITS, "labels": LABELS + 1}, "count from 1"),
    ({"logits": LOGITS, "labels": NAMES[LABELS]}, "classes="),
    ({"logits": LOGITS, "labels": np.ones((60, 3))}, "multi-label"),
    ({"logits": LOGITS, "labels": LABELS[1:]}, "has 60 examples, but labels has 59"),
    ({"logits": LOGITS, "labels": None}, "needs labels"),
    ({"logits": {"a": LOGITS[0], "b": LOGITS[1, 1:]}}, r"Member 'b' has shape \(59, 4\)"),
    ({"logits": [LOGITS[0], LOGITS[1, :, 1:]]}, r"Member '1' has shape \(60, 3\)"),
    ({"logits": LOGITS[0]}, r"one model's \[examples, classes\], pass \[logits\]"),
    ({"logits": LOGITS, "classes": 5}, "5 classes, but the scores have 4"),
    ({"logits": LOGITS, "weights": [0.5, 0.5]}, r"weights has shape \(2,\), for 3 members"),
    ({"logits": LOGITS, "weights": [1.5, -0.5, 0]}, "weights: member '1' has -0.5"),
    ({"logits": LOGITS, "weights": [1, 0, np.nan]}, "weights: member '2' has nan"),
    ({"logits": LOGITS, "weights": [1, 1, 1]}, "weights must sum to 1"),
    ({"logits": LOGITS, "weights": {"a": 1}}, "weights names 'a'"),
    ({"logits": LOGITS, "prior": [0, 0, 0]}, "prior must sum to 1"),
    ({"logits": []}, "empty"),
    ({"logits": {}}, "empty"),
    ({"logits": LOGITS[:, :0], "labels": []}, "empty"),
    ({"logits": "runs/a.npz"}, "pacdiag.load"),
    ({"logits": LOGITS * 1j}, "real numbers"),
    ({"logits": np.ma.masked_less(LOGITS, 0)}, "masked"),
    ({"logits": LOGITS, "probs": PROBS}, "exactly one of"),
    ({"logits": LOGITS, "alpha": 5}, "alpha must be"),
    ({"logits": LOGITS, "delta": 0}, "delta must be"),
    ({"logits": LOGITS, "tolerance": np.nan}, "tolerance must be"),
]


@pytest.mark.parametrize(("arguments", "message"), REFUSALS, ids=[m for _, m in REFUSALS])
def test_refusals(arguments, message):
    with refused(message):
        pacdiag.diagnose(**{"labels": LABELS, **arguments})


def test_a_fault_deep_in_the_block_is_found_even_in_a_member_of_no_weight():
    logits = np.zeros((2, 9000, 100), np.float32)
    logits[1, 8765, 43] = np.nan
    with refused("Member '1', example 8765, class 43"):
        pacdiag.score(logits, weights=[1, 0])


def test_pandas_names_are_kept_and_their_order_checked():
    pd = pytest.importorskip("pandas")
    frame, y = pd.DataFrame(TABLE.T, columns=[*"abc"]), pd.Series(LOGITS[0, :, 1])
    weights = pd.Series({"c": 0.5, "a": 0.3, "b": 0.2})
    report = pacdiag.diagnose(means=frame, labels=y, member_axis=1, weights=weights)
    assert (report.names, report.weights.tolist()) == (("a", "b", "c"), [0.3, 0.2, 0.5])
    with refused("index of member 'b' and of member 'a'"):
        pacdiag.diagnose(means={"a": frame.a, "b": frame.b[::-1]}, labels=y)
    with refused("index of the labels"):
        pacdiag.diagnose(means=frame, labels=y[::-1], member_axis=1)
    with refused("columns of member 1"):
        pacdiag.score([frame, frame[[*"cba"]]])


def test_selected_members_keep_what_goes_with_them(tmp_path):
    rng = np.random.default_rng(0)
    means, scales, labels = rng.normal(size=(3, 50)), 1 + rng.random((3, 50)), rng.normal(size=50)
    masks = rng.random((3, 50)) < 0.5
    np.savez(tmp_path / "all.npz", means=means, scales=scales, labels=labels, out_of_bag=masks)
    predictions = pacdiag.load(tmp_path / "all.npz")
    found = pacdiag.score(predictions.select([np.int64(-1), "0"]))
    expected = pacdiag.score(means=means[[2, 0]], scales=scales[[2, 0]], labels=labels)
    assert found.names == ("2", "0")
    assert np.array_equal(found.log_likelihoods, expected.log_likelihoods)
    assert np.array_equal(found.out_of_bag, masks[[2, 0]])
    for wrong in [], [0, "0"], "01", 1:
        with refused("list of different members"):
            predictions.select(wrong)
    for wrong in [3], [-4], ["vit"], [True, False, True]:
        with refused("A member"):
            predictions.select(wrong)


def test_a_warning_leaves_with_its_member(tmp_path):
    logits, labels = noisy_logits()
    logits[2] = special.softmax(logits[2], -1)
    np.savez(tmp_path / "all.npz", logits=logits, labels=labels)
    with pytest.warns(UserWarning, match="look like probabilities"):
        predictions = pacdiag.load(tmp_path / "all.npz")
    assert predictions.select([0, 1]).warnings == ()
    assert predictions.select([2]).warnings == predictions.warnings
