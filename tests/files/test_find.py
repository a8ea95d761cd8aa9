"""Folders and patterns, and the labels that lie beside the members."""

import os

import numpy as np

import pacdiag
from pacdiag._notes import with_code
from tests.files.arrays import LABELS, LOGITS, PROBS, assert_loaded
from tests.files.helpers import facts_of, load_warning
from tests.helpers import refused


def test_a_mixed_pool_in_natural_order_says_what_was_inferred():
    for name, values in zip(("m1", "m2", "m10"), (LOGITS[0], PROBS[1], LOGITS[2]), strict=True):
        np.savez(name, outputs=values, labels=LABELS)
    for source in "m*.npz", ".", ["m1.npz", "m2.npz", "m10.npz"]:
        assert_loaded(pacdiag.load(source), ("m1", "m2", "m10"))
    predictions = pacdiag.load(".")
    inferred = [note.facts for note in with_code(predictions.notes, "inferred_kind")]
    assert {facts["kind"]: facts["members"] for facts in inferred} == {
        "probs": ("m2",),
        "logits": ("m1", "m10"),
    }
    assert facts_of(predictions, "labels_agree") == {"copies": 3}
    assert set(predictions.notes) <= set(pacdiag.diagnose(predictions).notes)


def test_a_folder_a_member():
    for m, values in enumerate(LOGITS):
        os.makedirs(f"runs/seed{m}")
        np.save(f"runs/seed{m}/test.npy", values)
    np.save("answers.npy", LABELS)
    names = ("seed0", "seed1", "seed2")
    assert_loaded(pacdiag.load("runs/*/test.npy", labels="answers.npy"), names)
    assert_loaded(pacdiag.load("runs/*", labels=LABELS), names)


def test_a_folder_gives_its_model_once_and_no_by_products():
    for m, logits in enumerate(LOGITS):
        os.makedirs(f"runs/{m}")
        saved = {"logits": logits, "probs": PROBS[m], "preds": logits.argmax(1), "labels": LABELS}
        for name, array in {**saved, "embeddings": logits**2}.items():
            np.save(f"runs/{m}/{name}.npy", array)
    assert_loaded(pacdiag.load("runs"))


def test_labels_beside_the_members_are_found_and_are_no_member():
    np.save("logits.npy", LOGITS)
    np.save("labels.npy", LABELS)
    assert_loaded(pacdiag.load("*.npy"))
    assert facts_of(pacdiag.load("logits.npy"), "labels_file") == {"file": ("labels.npy",)}


def test_missing_files():
    with refused("no_such_file", file="absent.npz"):
        pacdiag.load("absent.npz")
    with refused("no_such_file", file="runs/*.npz"):
        pacdiag.load("runs/*.npz")
    with refused("empty_folder", saying=".npz"):
        pacdiag.load(".")


def test_label_files_named_after_their_members():
    for m, values in enumerate(LOGITS):
        np.save(f"seed{m}_logits.npy", values)
        np.save(f"seed{m}_targets.npy", LABELS)
    assert_loaded(pacdiag.load("*.npy"))
    assert_loaded(pacdiag.load("*.npy", labels="seed0_targets.npy"))


def test_labels_of_another_split_are_not_taken_and_training_examples_get_a_warning():
    np.save("train_logits.npy", LOGITS)
    np.save("test_labels.npy", LABELS)
    assert load_warning("training_names", "train_logits.npy").labels is None
