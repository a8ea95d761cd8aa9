"""Every way to hand over predictions in Python."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pacdiag
from tests.helpers import assert_same, codes, noisy_logits, refused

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
    assert codes(scores.notes) == ["renormalised"]
    assert scores.notes[0].facts["drift"] == pytest.approx(0.001)


def test_logits_that_look_like_probabilities_are_used_as_given_with_a_warning():
    with pytest.warns(UserWarning, match="'b'.*probs=") as caught:
        report = pacdiag.diagnose({"a": LOGITS[0], "b": PROBS[1]}, LABELS)
    assert caught[0].filename == __file__
    assert report.warnings[0] == str(caught[0].message)
    loss = -special.log_softmax(PROBS[1], -1)[range(60), LABELS].mean()
    assert report.decomposition.log_loss.member_losses[1] == pytest.approx(loss)


def test_pandas_names_are_kept_and_their_order_checked():
    pd = pytest.importorskip("pandas")
    frame, y = pd.DataFrame(LOGITS[..., 0].T, columns=[*"abc"]), pd.Series(LOGITS[0, :, 1])
    weights = pd.Series({"c": 0.5, "a": 0.3, "b": 0.2})
    report = pacdiag.diagnose(means=frame, labels=y, member_axis=1, weights=weights)
    assert (report.names, report.weights.tolist()) == (("a", "b", "c"), [0.3, 0.2, 0.5])
    with refused("pandas_order", axis="index", subject="member 'b'", saying="member 'a'"):
        pacdiag.diagnose(means={"a": frame.a, "b": frame.b[::-1]}, labels=y)
    with refused("pandas_order", axis="index", subject="the labels"):
        pacdiag.diagnose(means=frame, labels=y[::-1], member_axis=1)
    with refused("pandas_order", axis="columns", subject="member 1"):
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
        with refused("bad_option", option="members"):
            predictions.select(wrong)
    for wrong in [3], [-4], ["vit"], [True, False, True]:
        with refused("bad_option", option="A member"):
            predictions.select(wrong)


def test_a_warning_leaves_with_its_member(tmp_path):
    logits, labels = noisy_logits()
    logits[2] = special.softmax(logits[2], -1)
    np.savez(tmp_path / "all.npz", logits=logits, labels=labels)
    with pytest.warns(UserWarning, match="probs="):
        predictions = pacdiag.load(tmp_path / "all.npz")
    assert codes(predictions.warnings) == ["logits_like_probabilities"]
    assert predictions.warnings[0].facts == {"members": ("2",)}
    assert predictions.select([0, 1]).warnings == ()
    assert predictions.select([2]).warnings == predictions.warnings


def test_a_series_of_scales_is_matched_by_name():
    pd = pytest.importorskip("pandas")
    means, targets = {"a": [1.0, 2.0], "b": [1.5, 3.0]}, [1.25, 2.5]
    found = pacdiag.score(means=means, scales=pd.Series({"b": 2.0, "a": 0.5}), labels=targets)
    right = pacdiag.score(means=means, scales=[0.5, 2.0], labels=targets)
    assert found.log_likelihoods.tolist() == right.log_likelihoods.tolist()
