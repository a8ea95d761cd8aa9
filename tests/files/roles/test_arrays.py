"""Which arrays of a file are the predictions, and what their numbers are."""

import numpy as np
import pytest

import pacdiag
from tests.files.arrays import LABELS, LOGITS, MEANS, PROBS, TARGETS, assert_loaded
from tests.files.helpers import facts_of
from tests.helpers import refused


@pytest.mark.parametrize(
    "arrays",
    [
        {"logits": LOGITS, "labels": LABELS},
        {"probs": PROBS, "y": LABELS},
        {"predictions": PROBS, "ground_truth": LABELS},
        {"predictions": LOGITS, "label_ids": LABELS, "index": np.arange(60)},
        {"y_pred": PROBS, "y_true": np.eye(4)[LABELS]},
        {"Test_Logits": LOGITS, "test_targets": LABELS, "train_targets": LABELS[::-1]},
        {"logits": LOGITS, "preds": LOGITS.argmax(-1), "labels": LABELS},
        {"a": LOGITS[0], "b": PROBS[1], "c": LOGITS[2], "labels": LABELS},
        {"logits": LOGITS, "labels": np.array([*"wxyz"])[LABELS], "classes": [*"wxyz"]},
    ],
    ids=" ".join,
)
def test_usual_keys(arrays):
    np.savez_compressed("all.npz", **arrays)
    assert_loaded(pacdiag.load("all.npz"))


def test_unusual_keys_need_naming():
    np.savez("all.npz", first=LOGITS, second=LABELS)
    with refused("ambiguous_predictions", keys=("first", "second"), saying="--key"):
        pacdiag.load("all.npz")
    assert_loaded(pacdiag.load("all.npz", key="first", labels_key="second"))
    with refused("no_such_key", key="third"):
        pacdiag.load("all.npz", key="third")


def test_two_splits_in_one_file():
    np.savez("all", val_logits=-LOGITS, val_y=LABELS[::-1], test_logits=LOGITS, test_y=LABELS)
    with refused("ambiguous_predictions", keys=("val_logits", "test_logits")):
        pacdiag.load("all.npz")
    assert_loaded(pacdiag.load("all.npz", key="test_logits"))


@pytest.mark.parametrize(
    ("arrays", "keywords"),
    [
        ({"mean": "means", "std": "scales", "y": "labels"}, {}),
        ({"preds": "means", "y": "labels"}, {}),
        ({"log_lik": "log_likelihoods"}, {"member_axis": 0}),
        ({"log_likelihoods": "log_likelihoods"}, {}),
    ],
)
def test_kinds_without_classes(arrays, keywords):
    values = {
        "means": LOGITS[..., 0],
        "scales": PROBS[..., 0],
        "labels": LOGITS[0, :, 1],
        "log_likelihoods": np.log(PROBS[..., 0]),
    }
    np.savez("all.npz", **{key: values[kind] for key, kind in arrays.items()})
    expected = pacdiag.diagnose(**{kind: values[kind] for kind in arrays.values()})
    found = pacdiag.diagnose(pacdiag.load("all.npz", **keywords))
    assert (found.decomposition, found.regime) == (expected.decomposition, expected.regime)


def test_ambiguous_numbers_are_refused_until_the_kind_is_given():
    np.savez("all.npz", outputs=LOGITS + 20, labels=LABELS)
    with refused("ambiguous_kind", member="0", saying="--kind logits"):
        pacdiag.load("all.npz")
    assert_loaded(pacdiag.load("all.npz", kind="logits"))


def test_a_few_bad_probabilities_do_not_make_logits():
    probs = PROBS.copy()
    probs[1, 5] *= 0.5
    np.savez("all.npz", outputs=probs, labels=LABELS)
    with refused("bad_probability_sum", member="1", row=5, saying="0.5"):
        pacdiag.diagnose(pacdiag.load("all.npz"))


def test_label_copies_must_agree():
    np.savez("a.npz", logits=LOGITS[0], labels=LABELS)
    np.savez("b.npz", logits=LOGITS[1, ::-1], labels=LABELS[::-1])
    with refused("labels_differ", row=0, saying=("a.npz", "b.npz")):
        pacdiag.load("*.npz")
    with refused("labels_differ", saying="labels="):
        pacdiag.load("b.npz", labels=LABELS)


@pytest.mark.parametrize(
    ("files", "code", "facts"),
    [
        (
            {"means": MEANS, "stds": abs(MEANS), "y": TARGETS},
            "not_predictions",
            {"file": "stds.npy"},
        ),
        ({"a": MEANS[0], "answers": TARGETS, "y": TARGETS}, "equals_labels", {"member": "answers"}),
        (
            {"val_logits": LOGITS, "test_logits": LOGITS, "y": LABELS},
            "mixed_splits",
            {"splits": ("test", "val")},
        ),
        (
            {"a": {"logits": LOGITS[0], "logits_1": LOGITS[1]}},
            "ambiguous_predictions",
            {"keys": ("logits", "logits_1")},
        ),
        (
            {"a": {"logits": MEANS.T, "labels": LABELS % 2}},
            "classes_or_members",
            {"saying": "--member-axis 1"},
        ),
        (
            {
                "a": {"logits": LOGITS[0], "ids": np.arange(60)},
                "b": {"logits": LOGITS[1], "ids": np.arange(60)[::-1]},
            },
            "ids_differ",
            {"file": "b.npz"},
        ),
        (
            {
                "a": {"logits": LOGITS[0], "index": np.arange(60)},
                "b": {"logits": LOGITS[1], "index": np.arange(60)[::-1]},
            },
            "ids_differ",
            {"file": "b.npz"},
        ),
    ],
)
def test_what_would_be_misread_is_refused(files, code, facts):
    for name, held in files.items():
        np.savez(name, **held) if isinstance(held, dict) else np.save(name, held)
    with refused(code, **facts):
        pacdiag.load(".")


def test_a_file_name_gives_the_kind():
    np.save("log_likelihoods.npy", -abs(MEANS))
    np.save("y.npy", TARGETS)
    assert pacdiag.load(".").kinds[0] == "log_likelihoods"


def test_unused_arrays_are_named_and_do_no_harm():
    names = np.array(["a", "b", "c"], dtype=object)
    np.savez("all.npz", yhat=MEANS, variances=MEANS**2, y=TARGETS, model_names=names)
    predictions = pacdiag.load("all.npz")
    assert predictions.names == ("0", "1", "2")
    assert facts_of(predictions, "unused_arrays") == {"keys": ("variances", "model_names")}


def test_classes_under_the_name_that_scikit_learn_gives_them():
    for m, probs in enumerate(PROBS):
        order = np.roll(np.arange(probs.shape[1]), m)
        np.savez(f"m{m}.npz", probs=probs[:, order], classes_=order, labels=LABELS)
    assert_loaded(pacdiag.load("m*.npz"))
