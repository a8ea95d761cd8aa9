"""Lists in a torch file are batches or members."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.helpers import facts_of
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits()


@pytest.fixture
def saved(tmp_path):
    """Save nested lists and dicts of arrays with torch, and return the path."""
    torch = pytest.importorskip("torch")

    def tensors(value):
        if isinstance(value, dict):
            return {key: tensors(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(tensors, value))
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    def save(value):
        torch.save(tensors(value), tmp_path / "a.pt")
        return tmp_path / "a.pt"

    return save


def batches(array, size, axis=0):
    return np.split(array, range(size, array.shape[axis], size), axis)


@pytest.mark.parametrize("size", [1, 16, 20, 60])
def test_lists_of_batches(saved, size):
    first, second, labels = (batches(own, size) for own in (LOGITS[0], LOGITS[1], LABELS))
    names = [own.tolist() for own in batches(np.arange(60).astype(str), size)]
    for value, members in [
        ({"logits": first, "labels": labels, "filename": names}, 1),
        ({"logits": first, "labels": LABELS}, 1),
        ([{"logits": z, "y": y, "loss": 0.5} for z, y in zip(first, labels, strict=True)], 1),
        ({"a": {"logits": first}, "b": {"logits": second}, "labels": labels}, 2),
        ({"logits": batches(LOGITS, size, axis=1), "labels": labels}, 3),
    ]:
        predictions = pacdiag.load(saved(value))
        assert_array_equal(predictions.members, LOGITS[:members])
        assert_array_equal(predictions.labels, LABELS)


def test_a_bare_list_is_batches_only_if_the_last_is_shorter(saved):
    predictions = pacdiag.load(saved(batches(LOGITS[0], 16)), labels=LABELS)
    assert_array_equal(predictions.members, LOGITS[:1])
    assert facts_of(predictions, "joined_batches")["batches"] == 4
    with refused("label_count", saying="batches"):
        pacdiag.load(saved(batches(LOGITS[0], 20)), labels=LABELS)
    by_member = saved([batches(logits, 16) for logits in LOGITS])
    assert_array_equal(pacdiag.load(by_member, labels=LABELS).members, LOGITS)
    with refused("ambiguous_predictions"):
        pacdiag.load(saved([LOGITS[0], LOGITS[1, :, :3]]), labels=LABELS)


def test_a_list_of_members_stays_one(saved):
    assert_array_equal(pacdiag.load(saved([*LOGITS]), labels=LABELS).members, LOGITS)
    for value in {"logits": [*LOGITS], "y": LABELS}, [{"logits": z, "y": LABELS} for z in LOGITS]:
        assert_array_equal(pacdiag.load(saved(value)).members, LOGITS)
    few = LOGITS[:, :12]  # as many examples as members times classes
    assert_array_equal(pacdiag.load(saved({"logits": [*few], "y": LABELS[:12]})).members, few)


@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(50)], ids=["shuffled", "cut off"])
def test_members_that_do_not_match_are_no_batches(saved, rows):
    logits, labels = [LOGITS[0], LOGITS[1, rows].copy()], [LABELS, LABELS[rows].copy()]
    with refused("ambiguous_batches", key="labels"):
        pacdiag.load(saved({"logits": logits, "labels": labels}))
    with refused("labels_differ"):
        pacdiag.load(saved([{"logits": z, "y": y} for z, y in zip(logits, labels, strict=True)]))
    with refused("ambiguous_predictions"):
        pacdiag.load(saved({"logits": [LOGITS[0], LOGITS[1, :50]], "labels": LABELS}))


def test_members_on_different_examples_are_no_batches(saved):
    runs = [{"seed": m, "logits": LOGITS[m, m::2], "y": LABELS[m::2]} for m in range(2)]
    with refused("labels_differ"):
        pacdiag.load(saved(runs))
