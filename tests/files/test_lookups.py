"""Labels and groups by id: a JSON object, a dict or a Series."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.tables import CLASSES, IDS, LABELS, LOGITS, SHUFFLE, assert_read, scored, write
from tests.helpers import refused


def as_file(by_id):
    path = Path(f"{len(by_id)}.json")
    path.write_text(json.dumps(by_id))
    return path


def by_id(ids, values):
    return dict(zip(ids[::-1].tolist(), values[::-1].tolist(), strict=True))


@pytest.mark.parametrize("form", [as_file, dict, pd.Series])
@pytest.mark.parametrize(
    ("name", "ids"), [("id", IDS), ("photo", IDS), ("image_id", np.arange(60) + 2**62)]
)
def test_labels_are_looked_up_by_the_members_ids(form, name, ids):
    write("m0.csv", {name: ids, **scored(0)})
    write("m1.csv", {name: ids, **scored(1)}, SHUFFLE)
    labels = {type(ids[0].item())(7): "dog", **by_id(ids, CLASSES[LABELS])}
    found = pacdiag.load("m?.csv", labels=form(labels), groups=form(by_id(ids, LABELS + 5)))
    assert_read(found, slice(2))
    assert_array_equal(found.groups, LABELS + 5)


@pytest.mark.parametrize("form", [as_file, dict, pd.Series])
def test_ids_in_an_index_or_an_array(form):
    labels = form(by_id(IDS, LABELS))
    assert_read(pacdiag.load(pd.DataFrame(LOGITS[0], IDS), labels=labels), slice(1))
    np.savez("a.npz", logits=LOGITS, ids=IDS)
    assert_read(pacdiag.load("a.npz", labels=labels))


@pytest.mark.parametrize("form", [as_file, dict])
def test_members_without_ids(form):
    np.save("a.npy", LOGITS)
    assert_read(pacdiag.load("a.npy", labels=form(by_id(np.arange(60), LABELS))))
    labels = form(dict(zip(IDS.tolist(), LABELS.tolist(), strict=True)))
    with refused("needs_ids", saying=("id_key=''", "--id-key")):
        pacdiag.load("a.npy", labels=labels)
    assert_read(pacdiag.load("a.npy", labels=labels, id_key=""))


@pytest.mark.parametrize("form", [as_file, dict])
def test_an_id_without_a_label(form):
    path = write("a.csv", {"id": IDS, **scored(0)})
    with refused("ids_differ", ids=("img0",)):
        pacdiag.load(path, labels=form(by_id(IDS[1:], LABELS[1:])))


def test_a_series_left_over_from_a_split_goes_by_position():
    path = write("a.csv", {"id": np.arange(60), **scored(0)})
    assert_read(pacdiag.load(path, labels=pd.Series(LABELS, SHUFFLE)), slice(1))
    named = pd.Series(LABELS).rename_axis("id").iloc[SHUFFLE]
    assert_read(pacdiag.load(path, labels=named), slice(1))


def test_rows_that_cannot_be_matched_may_be_kept_as_they_stand():
    write("m0.csv", {"id": IDS, **scored(0)})
    write("m1.csv", {"id": IDS[SHUFFLE], **scored(1)})
    with refused("needs_ids", saying="id_key=''"):
        pacdiag.load("m?.csv", labels=LABELS)
    assert_read(pacdiag.load("m?.csv", labels=LABELS, id_key=""), slice(2))
