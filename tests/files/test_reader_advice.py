"""The advice of the readers' refusals leads to the right values."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.tables import (
    CLASSES,
    IDS,
    LABELS,
    LOGITS,
    NUMBERS,
    SHUFFLE,
    assert_read,
    member,
    scored,
    spoilt,
    write,
)
from tests.helpers import refused


def test_lists_that_may_be_tokens_or_members():
    one_hot = np.eye(3, dtype=int)[LABELS]
    frame = pd.DataFrame({"labels": one_hot.tolist(), "logits": LOGITS.swapaxes(0, 1).tolist()})
    with refused("ambiguous_lists", saying=("lists='examples'", "lists='members'", "--lists")):
        pacdiag.load(frame)
    assert_read(pacdiag.load(frame, lists="members"))
    tokens = pacdiag.load(frame, lists="examples", classes=3, groups="sequence_id")
    assert_array_equal(tokens.labels, one_hot.ravel())
    assert_array_equal(tokens.members, [LOGITS.swapaxes(0, 1).reshape(-1, 3)])


def test_labels_that_differ_until_the_rows_are_joined():
    for m, rows in enumerate((slice(None), SHUFFLE)):
        write(f"m{m}.csv", {"label": CLASSES[LABELS], "nr": NUMBERS, **scored(m)}, rows)
    with refused("labels_differ", saying=("id_key=", "--id-key")):
        pacdiag.load(".")
    assert_read(pacdiag.load(".", id_key="nr"), slice(2))


def test_ids_under_different_names():
    write("m0.csv", {**member(0), "batch_id": NUMBERS // 8})
    second = member(1)
    write("m1.csv", {"image_id": second.pop("id"), **second}, SHUFFLE)
    with refused("no_shared_ids", saying=("id_key=", "--id-key")):
        pacdiag.load(".")
    assert_read(pacdiag.load(".", id_key="id"), slice(2))


def test_ids_that_differ_in_rows_that_match():
    write("m0.csv", member(0))
    write("m1.csv", {**member(1), "id": np.char.add("run1/", IDS)})
    with refused("ids_differ", saying=("id_key=''", "--id-key ''")):
        pacdiag.load(".")
    assert_read(pacdiag.load(".", id_key=""), slice(2))


def test_a_label_that_is_no_class():
    path = write("a.csv", {**member(0), "label": spoilt(CLASSES[LABELS], "unsure")})
    with refused("bad_label", saying=("ignore_label=", "--ignore-label")):
        pacdiag.load(path, classes=CLASSES)
    found = pacdiag.load(path, classes=CLASSES, ignore_label="unsure")
    assert_array_equal(found.labels, np.delete(LABELS, 5))


def test_a_faulty_cell_among_whole_targets():
    path = write("a.csv", {"y": spoilt(NUMBERS, "#DIV/0!"), "cost": NUMBERS, "pred": NUMBERS + 2})
    with refused("not_a_number", line=7, saying="--labels-key"):
        pacdiag.load(path, kind="means")
    found = pacdiag.load(path, kind="means", labels_key="cost", key="pred")
    assert_array_equal(found.labels, NUMBERS)


def test_a_file_with_several_columns_of_groups():
    sites = pd.DataFrame({"id": IDS, "site": NUMBERS // 5, "ward": NUMBERS // 2}).iloc[SHUFFLE]
    path = write("a.csv", member(0))
    with refused("ambiguous_groups", saying="groups="):
        pacdiag.load(path, groups=sites)
    assert_array_equal(
        pacdiag.load(path, groups=sites.set_index("id")["site"]).groups, NUMBERS // 5
    )
