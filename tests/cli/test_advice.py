"""The advice in a refusal leads to the right loss."""

import json

import numpy as np
import pytest

import pacdiag
from tests.helpers import noisy_logits

LOGITS, LABELS = noisy_logits()
PROBS = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=2, keepdims=True)
FIRST = np.arange(60) == 0
MEANS, TARGETS = LOGITS[..., 0], LOGITS[..., 0].mean(axis=0) + 0.5
RIGHT = {"logits": LOGITS, "labels": LABELS}
#: The files, the refused arguments, the advice, the arguments that follow it, and the truth.
CASES = {
    "shards": (
        {
            "a.npz": {"logits": LOGITS[:, :20], "labels": LABELS[:20]},
            "b.npz": {"logits": LOGITS[:, 20:], "labels": LABELS[20:]},
        },
        ("a.npz b.npz", "--shards", "a.npz b.npz --shards"),
        RIGHT,
    ),
    "names of splits": (
        {"val.npy": LOGITS[0], "test.npy": LOGITS[1], "y.npy": LABELS},
        ("val.npy test.npy --labels=y.npy", "NAME=PATH", "a=val.npy b=test.npy --labels=y.npy"),
        {"logits": LOGITS[:2], "labels": LABELS},
    ),
    "a name of no member": (
        {"a.npy": LOGITS[0], "std.npy": LOGITS[1], "y.npy": LABELS},
        ("a.npy std.npy --labels=y.npy", "NAME=PATH", "a.npy b=std.npy --labels=y.npy"),
        {"logits": LOGITS[:2], "labels": LABELS},
    ),
    "mixed kinds": (
        {
            "a.npz": {"logits": MEANS[0], "labels": LABELS == 0},
            "b.npz": {"means": MEANS[1], "labels": LABELS == 0},
        },
        ("a.npz b.npz", "--kind", "a.npz b.npz --kind=logits"),
        {"logits": MEANS[:2], "labels": LABELS == 0},
    ),
    "members last": (
        {"a.npz": {"probs": PROBS[..., 0].T, "labels": LABELS == 0}},
        ("a.npz --classes=3", "--member-axis=-1", "a.npz --member-axis=-1"),
        {"probs": PROBS[..., 0], "labels": LABELS == 0},
    ),
    "missing targets": (
        {"a.npz": {"means": MEANS, "labels": np.where(FIRST, np.nan, TARGETS)}},
        ("a.npz", "--ignore-label=nan", "a.npz --ignore-label=nan"),
        {"means": MEANS[:, 1:], "labels": TARGETS[1:]},
    ),
    "too few classes": ({"a.npz": RIGHT}, ("a.npz --classes=3", "--classes", "a.npz"), RIGHT),
}


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize(("files", "steps", "truth"), CASES.values(), ids=CASES)
def test_following_the_advice(files, steps, truth, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name, saved in files.items():
        if name.endswith(".npy"):
            np.save(name, saved)
        else:
            np.savez(name, **saved)
    first, advice, second = steps
    refusal = command("diagnose", *first.split())
    assert refusal.status == 2
    assert advice in refusal.err
    right = pacdiag.decompose(pacdiag.score(**truth))
    report = json.loads(command("diagnose", *second.split(), "--json").out)
    found = report["decomposition"][f"{right.loss}_loss"]["ensemble_loss"]
    assert found == pytest.approx(right.ensemble_loss)


def test_a_pattern_with_an_equals_sign_is_no_name(tmp_path, command):
    np.savez(tmp_path / "lr=1.npz", **RIGHT)
    assert command("diagnose", tmp_path / "lr=*.npz").status == 0
