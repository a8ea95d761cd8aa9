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
        if isinstance(value, list | tuple):
            return type(value)(map(tensors, value))
        return torch.tensor(value) if isinstance(value, np.ndarray | np.number) else value

    def save(value, **options):
        torch.save(tensors(value), tmp_path / "a.pt", **options)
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


def assert_one_member(predictions):
    assert_array_equal(predictions.members, LOGITS[:1])
    assert_array_equal(predictions.labels, LABELS)


def test_a_pair_of_outputs_and_labels(saved):
    for pair in (LOGITS[0], LABELS), [LABELS, LOGITS[0]], (LOGITS[0], LABELS.tolist()):
        assert_one_member(pacdiag.load(saved(pair)))
    assert_one_member(pacdiag.load(saved((LOGITS[0], LABELS * 1.0)), key="0", labels_key="1"))
    for stack in LOGITS, [*LOGITS]:
        assert_array_equal(pacdiag.load(saved((stack, LABELS))).members, LOGITS)
    pairs = [(logits, LABELS) for logits in LOGITS]
    with refused("ambiguous_batches"):
        pacdiag.load(saved(pairs))
    assert_array_equal(pacdiag.load(saved(pairs), lists="members").members, LOGITS)
    assert pacdiag.load(saved(pairs), lists="batches").n_examples == 180
    flags = (LABELS == 0) * 1.0
    assert_array_equal(pacdiag.load(saved((LOGITS[0, :, 0], flags)), kind="logits").labels, flags)


def test_two_members_are_no_pair(saved):
    assert_array_equal(pacdiag.load(saved((*LOGITS[:2],)), labels=LABELS).members, LOGITS[:2])
    means = LOGITS[:2, :, 0]
    found = pacdiag.load(saved((*means,)), key="0", labels_key="1")
    assert_array_equal([*found.members, found.labels], means)
    path = saved(list(zip(*(batches(own, 16) for own in means), strict=True)))
    found = pacdiag.load(path, key="0", labels_key="1", lists="batches")
    assert_array_equal([*found.members, found.labels], means)


@pytest.mark.parametrize("edges", [[], [30], [20, 40], [16, 32, 48], [7, 8, 31], range(1, 60)])
def test_batches_of_pairs(saved, edges):
    logits, labels = np.split(LOGITS[0], edges), np.split(LABELS, edges)
    assert_one_member(pacdiag.load(saved(list(zip(logits, labels, strict=True)))))
    assert_one_member(pacdiag.load(saved((logits, labels))))


def test_lists_built_by_extend(saved):
    logits = list(LOGITS[0])
    for labels in list(LABELS), LABELS.tolist():
        pairs = list(zip(logits, labels, strict=True))
        dicts = [{"logits": z, "label": y} for z, y in pairs]
        for value in {"logits": logits, "labels": labels}, (logits, labels), pairs, dicts:
            assert_one_member(pacdiag.load(saved(value)))
    assert_one_member(pacdiag.load(saved({"logits": LOGITS[0].tolist(), "y": list(LABELS)})))
    assert_one_member(pacdiag.load(saved((LOGITS[0].tolist(), LABELS.tolist()))))
    binary = saved((list(LOGITS[0, :, 0]), list(LABELS % 2)))
    assert_array_equal(pacdiag.load(binary, kind="logits").labels, LABELS % 2)


def test_the_option_says_what_a_list_holds(saved):
    for parts, lists in (batches(LOGITS[0], 20), "batches"), (list(LOGITS[0]), "examples"):
        with refused("label_count", saying=(f"lists={lists!r}", "--lists")):
            pacdiag.load(saved(parts), labels=LABELS, kind="logits")
        assert_one_member(pacdiag.load(saved(parts), labels=LABELS, lists=lists))

    path = saved({"logits": [*LOGITS], "labels": [LABELS] * 3})
    with refused("ambiguous_batches", saying=("lists='batches'", "lists='members'")):
        pacdiag.load(path)
    assert_array_equal(pacdiag.load(path, lists="members").members, LOGITS)
    assert_array_equal(pacdiag.load(path, lists="batches").members, [np.concatenate(LOGITS)])


@pytest.mark.parametrize("is_archive", [True, False])
def test_a_protocol_that_torch_cannot_read_safely(saved, is_archive):
    path = saved(LOGITS, pickle_protocol=4, _use_new_zipfile_serialization=is_archive)
    with refused("pickled", protocol=4, saying="pickle_protocol"):
        pacdiag.load(path)


def test_a_damaged_tensor(saved):
    path = saved((LOGITS, LABELS))
    path.write_bytes(path.read_bytes().replace(LOGITS[1, 5].tobytes(), bytes(32)))
    with refused("damaged_file", saying="CRC"):
        pacdiag.load(path)


def test_a_file_saved_without_checksums(saved):
    from torch.serialization import set_crc32_options

    set_crc32_options(False)
    try:
        path = saved((LOGITS[0], LABELS))
    finally:
        set_crc32_options(True)
    assert_one_member(pacdiag.load(path))
