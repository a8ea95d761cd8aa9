"""Reading .npy and .npz files."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pacdiag
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits()
PROBS = special.softmax(LOGITS, -1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_loaded(predictions, names=None):
    expected = pacdiag.score(LOGITS, LABELS).log_likelihoods
    assert_allclose(pacdiag.score(predictions).log_likelihoods, expected)
    assert names is None or predictions.names == names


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


def test_a_mixed_pool_in_natural_order_says_what_was_inferred():
    for name, values in zip(("m1", "m2", "m10"), (LOGITS[0], PROBS[1], LOGITS[2]), strict=True):
        np.savez(name, outputs=values, labels=LABELS)
    for source in "m*.npz", ".", ["m1.npz", "m2.npz", "m10.npz"]:
        assert_loaded(pacdiag.load(source), ("m1", "m2", "m10"))
    notes = " ".join(pacdiag.diagnose(pacdiag.load(".")).notes)
    assert "'m2' as probabilities" in notes
    assert "'m1', 'm10' as logits" in notes
    assert "3 copies of the labels agree" in notes


def test_a_folder_a_member():
    for m, values in enumerate(LOGITS):
        os.makedirs(f"runs/seed{m}")
        np.save(f"runs/seed{m}/test.npy", values)
    np.save("answers.npy", LABELS)
    names = ("seed0", "seed1", "seed2")
    assert_loaded(pacdiag.load("runs/*/test.npy", labels="answers.npy"), names)
    assert_loaded(pacdiag.load("runs/*", labels=LABELS), names)


def test_labels_beside_the_members_are_found_and_are_no_member():
    np.save("logits.npy", LOGITS)
    np.save("labels.npy", LABELS)
    assert_loaded(pacdiag.load("*.npy"))
    assert "labels.npy" in " ".join(pacdiag.load("logits.npy").notes)


def test_unusual_keys_need_naming():
    np.savez("all.npz", first=LOGITS, second=LABELS)
    with refused("cannot tell which of 'first', 'second'.*--key"):
        pacdiag.load("all.npz")
    assert_loaded(pacdiag.load("all.npz", key="first", labels_key="second"))
    with refused("no array 'third'"):
        pacdiag.load("all.npz", key="third")


def test_two_splits_in_one_file():
    np.savez("all", val_logits=-LOGITS, val_y=LABELS[::-1], test_logits=LOGITS, test_y=LABELS)
    with refused("could be any of 'val_logits', 'test_logits'"):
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
    with refused("not clearly logits.*--kind logits"):
        pacdiag.load("all.npz")
    assert_loaded(pacdiag.load("all.npz", kind="logits"))


def test_a_few_bad_probabilities_do_not_make_logits():
    probs = PROBS.copy()
    probs[1, 5] *= 0.5
    np.savez("all.npz", outputs=probs, labels=LABELS)
    with refused("Member '1', example 5: the probabilities sum to 0.5"):
        pacdiag.diagnose(pacdiag.load("all.npz"))


def test_label_copies_must_agree():
    np.savez("a.npz", logits=LOGITS[0], labels=LABELS)
    np.savez("b.npz", logits=LOGITS[1, ::-1], labels=LABELS[::-1])
    with refused("labels in b.npz.* differ from those in a.npz.* first in row 0"):
        pacdiag.load("*.npz")
    with refused("differ from those in labels="):
        pacdiag.load("b.npz", labels=LABELS)


def test_missing_files():
    with refused("absent.npz: no such file"):
        pacdiag.load("absent.npz")
    with refused("no file matches"):
        pacdiag.load("runs/*.npz")
    with refused("this folder holds no"):
        pacdiag.load(".")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_file_cut_off_anywhere_is_refused_by_name(save, tmp_path):
    save("model", LOGITS[:, :5])
    (path,) = tmp_path.iterdir()
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with refused(path.name):
            pacdiag.load(path)


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", logits=np.array([Trap()]))
    for name in "objects.npy", "objects.npz":
        with refused("pickled"):
            pacdiag.load(name)
    assert not (tmp_path / "unpickled").exists()


def test_label_files_named_after_their_members():
    for m, values in enumerate(LOGITS):
        np.save(f"seed{m}_logits.npy", values)
        np.save(f"seed{m}_targets.npy", LABELS)
    assert_loaded(pacdiag.load("*.npy"))
    assert_loaded(pacdiag.load("*.npy", labels="seed0_targets.npy"))


MEANS, TARGETS = LOGITS[..., 0], LOGITS[0, :, 1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"means": MEANS, "stds": abs(MEANS), "y": TARGETS}, "stds.npy: its name says"),
        ({"a": MEANS[0], "answers": TARGETS, "y": TARGETS}, "answers.npy: it equals the labels"),
        ({"val_logits": LOGITS, "test_logits": LOGITS, "y": LABELS}, "for different examples"),
        ({"a": {"logits": LOGITS[0], "logits_1": LOGITS[1]}}, "holds 'logits', 'logits_1'"),
        ({"a": {"logits": MEANS.T, "labels": LABELS % 2}}, "each column is a member"),
        (
            {
                "a": {"logits": LOGITS[0], "ids": np.arange(60)},
                "b": {"logits": LOGITS[1], "ids": np.arange(60)[::-1]},
            },
            "The ids in b.npz",
        ),
        (
            {
                "a": {"logits": LOGITS[0], "index": np.arange(60)},
                "b": {"logits": LOGITS[1], "index": np.arange(60)[::-1]},
            },
            "The ids in b.npz",
        ),
    ],
)
def test_what_would_be_misread_is_refused(files, message):
    for name, held in files.items():
        np.savez(name, **held) if isinstance(held, dict) else np.save(name, held)
    with refused(message):
        pacdiag.load(".")


def test_a_file_name_gives_the_kind():
    np.save("log_likelihoods.npy", -abs(MEANS))
    np.save("y.npy", TARGETS)
    assert pacdiag.load(".").kinds[0] == "log_likelihoods"


def test_labels_of_another_split_are_not_taken_and_training_examples_get_a_warning():
    np.save("train_logits.npy", LOGITS)
    np.save("test_labels.npy", LABELS)
    with pytest.warns(UserWarning, match="training examples"):
        assert pacdiag.load("train_logits.npy").labels is None


def test_unused_arrays_are_named_and_do_no_harm():
    names = np.array(["a", "b", "c"], dtype=object)
    np.savez("all.npz", yhat=MEANS, variances=MEANS**2, y=TARGETS, model_names=names)
    predictions = pacdiag.load("all.npz")
    assert predictions.names == ("0", "1", "2")
    assert "Did not use the arrays 'variances', 'model_names'." in predictions.notes


def test_a_folder_gives_its_model_once_and_no_by_products():
    for m, logits in enumerate(LOGITS):
        os.makedirs(f"runs/{m}")
        saved = {"logits": logits, "probs": PROBS[m], "preds": logits.argmax(1), "labels": LABELS}
        for name, array in {**saved, "embeddings": logits**2}.items():
            np.save(f"runs/{m}/{name}.npy", array)
    assert_loaded(pacdiag.load("runs"))


def test_classes_under_the_name_that_scikit_learn_gives_them():
    for m, probs in enumerate(PROBS):
        order = np.roll(np.arange(probs.shape[1]), m)
        np.savez(f"m{m}.npz", probs=probs[:, order], classes_=order, labels=LABELS)
    assert_loaded(pacdiag.load("m*.npz"))
