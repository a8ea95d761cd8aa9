"""The layouts of pandas' to_json, and plain JSON lists."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pacdiag
from tests.files.tables import LABELS, LOGITS, MEANS, SHUFFLE, TARGETS, assert_read, member, records
from tests.helpers import refused


@pytest.mark.parametrize("orient", ["split", "index", "table", "columns"])
@pytest.mark.parametrize("ids", ["column", "index", "none"])
def test_the_layouts_with_an_index_are_joined_by_it(orient, ids):
    for m, rows in enumerate((slice(None), SHUFFLE)):
        frame = pd.DataFrame(member(m)).iloc[rows]
        if ids != "column":
            frame = frame.set_index("id") if ids == "index" else frame.drop(columns="id")
        frame.to_json(f"m{m}.json", orient=orient, double_precision=15)
    assert_read(pacdiag.load("m*.json"), slice(2))


@pytest.mark.parametrize("orient", ["split", "index", "table", "columns", "values"])
def test_unnamed_columns(orient):
    frame = pd.DataFrame(LOGITS[0], columns=list("012") if orient == "table" else None)
    frame.to_json("a.json", orient=orient, double_precision=15)
    assert_read(pacdiag.load("a.json", labels=LABELS), slice(1))


@pytest.mark.parametrize("orient", ["split", "index", "table", "columns"])
def test_cells_with_lists_and_a_square_frame(orient):
    pd.DataFrame(records(0)).to_json("a.json", orient=orient, double_precision=15)
    assert_read(pacdiag.load("a.json"), slice(1))
    pd.DataFrame({"label": [1, 0], "prob": [0.8, 0.3]}, ["y", "z"]).to_json("a.json", orient=orient)
    assert_allclose(pacdiag.load("a.json").members, [[0.8, 0.3]])


def test_the_columns_of_the_values_layout_are_named_by_position():
    frame = pd.DataFrame({"y": TARGETS, "a": MEANS[0]})
    frame.to_json("a.json", orient="values", double_precision=15)
    found = pacdiag.load("a.json", labels_key="column 1", key="column 2", kind="means")
    assert_allclose([found.labels, *found.members], [TARGETS, MEANS[0]])


@pytest.mark.parametrize("orient", ["index", "split", "records", "table"])
def test_a_series_of_labels(orient):
    Path("a.json").write_text(json.dumps(LOGITS.tolist()))
    pd.Series(LABELS, name="label").to_json("y.json", orient=orient)
    assert_read(pacdiag.load("a.json", labels="y.json"))


def test_row_numbers_that_were_sorted_as_text():
    by_row = {str(row): record for row, record in enumerate(records(0))}
    Path("a.json").write_text(json.dumps(by_row, sort_keys=True))
    assert_read(pacdiag.load("a.json"), slice(1))


def test_lines_of_lists_under_either_suffix():
    for name in "a.json", "a.jsonl":
        Path(name).write_text("\n".join(map(json.dumps, LOGITS[0].tolist())))
        assert_array_equal(pacdiag.load(name, labels=LABELS).members, LOGITS[:1])
    Path("a.json").write_text("[0.5, 1.5]\n[0.5]")
    with refused("bad_json", line=2):
        pacdiag.load("a.json")
