"""Polars, Arrow and xarray, whose names count as those of pandas do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.tables import CLASSES, LABELS, MEANS, PROBS, SHUFFLE, TARGETS, assert_read, member
from tests.helpers import refused


@pytest.fixture(params=["pandas", "polars", "lazy", "arrow"])
def frame(request):
    if request.param == "arrow":
        return pytest.importorskip("pyarrow").table
    if request.param == "pandas":
        return pd.DataFrame
    polars = pytest.importorskip("polars")
    return polars.LazyFrame if request.param == "lazy" else polars.DataFrame


def by_class(m, order=(0, 1, 2)):
    return {str(CLASSES[k]): PROBS[m, :, k] for k in order}


def test_load_matches_columns_and_rows_by_name(frame):
    second = {name: cells[SHUFFLE] for name, cells in member(1, order=(2, 0, 1)).items()}
    labels = frame({"id": second["id"], "label": second.pop("label")})
    assert_read(pacdiag.load(frame(member(0)), frame(second), labels=labels), slice(2))


def test_members_with_their_columns_in_different_orders(frame):
    first = frame(by_class(0))
    with refused("pandas_order", axis="columns", subject="member 'b'"):
        pacdiag.score(probs={"a": first, "b": frame(by_class(1, (2, 0, 1)))}, labels=LABELS)
    scores = pacdiag.score(probs=[first, frame(by_class(1))], labels=frame({"y": LABELS}))
    assert_array_equal(scores.predicted, PROBS[:2].argmax(-1))


def test_labels_or_classes_in_another_order_than_the_columns(frame):
    members, names = [frame(by_class(0))], CLASSES.tolist()
    one_hot = frame({names[k]: (k == LABELS) * 1 for k in (2, 0, 1)})
    with refused("pandas_order", subject="the labels"):
        pacdiag.score(probs=members, labels=one_hot)
    with refused("pandas_order", saying=f"classes={names}"):
        pacdiag.score(probs=members, labels=CLASSES[LABELS], classes=sorted(names))
    scores = pacdiag.score(probs=members, labels=CLASSES[LABELS], classes=names)
    assert_array_equal(scores.labels, LABELS)


def test_columns_name_the_members(frame):
    means = frame({"forest": MEANS[0], "knn": MEANS[1]})
    assert pacdiag.score(means=means, labels=TARGETS, member_axis=1).names == ("forest", "knn")


def test_lists_dicts_and_bytes_in_cells(frame):
    labels = [name.encode() for name in CLASSES[LABELS].tolist()]
    dicts = [dict(zip(CLASSES.tolist(), row, strict=True)) for row in PROBS[0].tolist()]
    for cells in PROBS[0].tolist(), dicts:
        assert_read(
            pacdiag.load(frame({"label": labels, "probs": cells}), classes=CLASSES), slice(1)
        )


def test_long_ids_beside_a_gap_keep_their_digits(frame):
    ids = [None, 2**62 + 1, 2**62 + 2, 2**62 + 3]
    ids = pd.array(ids, "Int64") if frame is pd.DataFrame else ids
    table = frame({"patient": ids, "label": [-1, 0, 1, 1], "prob": [0.5, 0.2, 0.7, 0.6]})
    assert len(set(pacdiag.load(table, groups="patient", ignore_label=-1).groups)) == 3


def test_the_dimensions_and_coordinates_of_xarray():
    xarray = pytest.importorskip("xarray")
    coords = {"image": np.arange(60), "animal": CLASSES}
    first, second = (xarray.DataArray(PROBS[m], coords) for m in range(2))
    labels = xarray.DataArray(LABELS, {"image": coords["image"]})
    for axis, other in {
        "dimensions": second.T,
        "coordinates 'animal'": second.sortby("animal"),
        "coordinates 'image'": second[SHUFFLE],
    }.items():
        with refused("pandas_order", axis=axis):
            pacdiag.score(probs=[first, other], labels=labels)
    scores = pacdiag.score(probs=[first, second[SHUFFLE].sortby("image")], labels=labels)
    assert_array_equal(scores.predicted, PROBS[:2].argmax(-1))

    stack = xarray.concat([first, second], "seed").transpose("image", "seed", "animal")
    with refused("bad_shape", saying="member_axis=1"):
        pacdiag.score(probs=stack, labels=labels)
    assert_array_equal(
        pacdiag.score(probs=stack, labels=labels, member_axis=1).predicted, scores.predicted
    )
