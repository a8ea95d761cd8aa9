"""Class columns are matched with each other and with the labels."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.tables import (
    BINARY,
    CLASSES,
    FLAGS,
    LABELS,
    LOGITS,
    PROBS,
    assert_binary,
    assert_read,
    member,
    save_as,
    scored,
    spoilt,
    write,
)
from tests.helpers import refused


def test_numbered_labels_cannot_follow_classes_in_two_orders():
    write("a.csv", {"y": LABELS, **scored(0, order=(1, 2, 0))})
    write("b.csv", {"y": LABELS, **scored(1)})
    with refused("classes_differ", saying="--classes"):
        pacdiag.load(".")
    assert_read(pacdiag.load(".", classes=CLASSES), slice(2))


def test_labels_that_may_count_from_0_or_1():
    path = write("a.csv", {"y": LABELS.clip(1), **scored(0, "p{}", "123")})
    with refused("ambiguous_numbering", saying="--classes"):
        pacdiag.load(path)
    assert_array_equal(pacdiag.load(path, classes=[0, 1, 2]).labels, LABELS.clip(1))
    assert_array_equal(pacdiag.load(path, classes=[1, 2, 3]).labels, LABELS.clip(1) - 1)


@pytest.mark.parametrize("labels", [FLAGS, FLAGS > 0, 2 * FLAGS - 1])
@pytest.mark.parametrize("names", [("yes", "no"), ("prob_negative",), ("p_neg", "p_pos")])
def test_the_positive_class_is_label_one_in_any_column(names, labels):
    for m in range(2):
        own = {name: BINARY[m] if name.endswith("s") else 1 - BINARY[m] for name in names}
        write(f"m{m}.csv", {"label": labels, **own})
    assert_binary(pacdiag.load("m?.csv"))


def test_labels_may_spell_the_whole_column_name():
    names = np.array(["Class_1", "Class_2", "Class_3"])
    for m in range(2):
        write(f"m{m}.csv", {"target": names[LABELS], **scored(m, "{}", names)})
    assert_read(pacdiag.load("m?.csv"), slice(2))


def test_shards_with_classes_in_two_orders_follow_the_listed_classes():
    write("part0.csv", member(0), slice(30))
    write("part1.csv", member(0, order=(2, 0, 1)), slice(30, 60))
    assert_read(pacdiag.Shards("part*.csv", classes=CLASSES), slice(1))


@pytest.fixture(params=["frame", ".csv", ".jsonl", ".parquet", ".xlsx"])
def saved(request):
    """Save columns in one format, and return what `load` takes."""
    return partial(save_as, request.param)


@pytest.mark.parametrize(
    "names", [["10", "2", "1"], ["2", "0", "1"], ["02", "01", "03"], ["1.1", "1.10", "1.2"]]
)
def test_numerals_among_the_listed_classes_are_names(saved, names):
    columns = {"label": np.array(names)[LABELS], **scored(0, names=names, order=(1, 2, 0))}
    predictions = pacdiag.load(saved(columns), classes=names)
    assert predictions.class_names == tuple(names)
    assert_read(predictions, slice(1))


@pytest.mark.parametrize("names", [["01", "1", "001"], ["1.1", "1.10", "1.2"]])
def test_numerals_that_name_columns_are_not_merged(saved, names):
    predictions = pacdiag.load(saved({"label": np.array(names)[LABELS], **scored(0, names=names)}))
    assert predictions.class_names == tuple(names)
    assert_read(predictions, slice(1))


def test_votes_are_numerals_where_the_labels_are():
    names, votes = np.array(["2", "0", "1"]), LOGITS[0].argmax(1)
    path = write("a.csv", {"label": names[LABELS], "pred": names[votes]})
    predictions = pacdiag.load(path, classes=names)
    assert_array_equal([predictions.labels, *predictions.members], [LABELS, votes])


@pytest.mark.parametrize(("cell", "ignore_label"), [("", np.nan), ("-100.0", -100)])
def test_numerals_beside_an_ignored_label(cell, ignore_label):
    labels = spoilt(np.array(["2.0", "0.0", "1.0"])[LABELS], cell)
    path = write("a.csv", {"label": labels, **scored(0, names="201")})
    predictions = pacdiag.load(path, classes=[*"201"], ignore_label=ignore_label)
    assert_array_equal(predictions.labels, np.delete(LABELS, 5))


def test_integers_that_were_never_text_stay_indices():
    frame = pd.DataFrame({"label": LABELS, "probs": PROBS[0].tolist()})
    assert_array_equal(pacdiag.load(frame, classes=[*"201"]).labels, LABELS)


@pytest.mark.parametrize("classes", [[2, 0, 1], [3, 1, 2], ["b", "c", "a"]])
@pytest.mark.parametrize("suffix", ["frame", ".csv", ".jsonl", ".parquet"])
def test_the_entries_of_a_list_follow_the_listed_classes(suffix, classes):
    columns = {"label": np.array(classes)[LABELS], "probs": PROBS[0].tolist()}
    assert_read(pacdiag.load(save_as(suffix, columns), classes=classes), slice(1))


def test_nested_and_one_hot_lists_follow_the_listed_classes():
    by_member = PROBS.swapaxes(0, 1).tolist()
    frame = pd.DataFrame({"label": np.array([2, 0, 1])[LABELS], "probs": by_member})
    assert_read(pacdiag.load(frame, classes=[2, 0, 1]))
    frame = pd.DataFrame({"label": np.eye(3)[LABELS].tolist(), "probs": PROBS[0].tolist()})
    assert_read(pacdiag.load(frame, classes=[2, 0, 1]), slice(1))


def test_a_list_of_one_score_is_of_class_1():
    frames = [pd.DataFrame({"label": FLAGS, "probs": p[:, None].tolist()}) for p in BINARY[:2]]
    assert_binary(pacdiag.load(frames))


def test_one_hot_columns_of_classes_that_count_from_1():
    labels = {f"label_{k + 1}": k == LABELS for k in range(3)}
    path = write("a.csv", {**labels, **scored(0, names="123")})
    assert_read(pacdiag.load(path, classes=[1, 2, 3]), slice(1))
