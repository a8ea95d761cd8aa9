"""JSON, Parquet, workbooks and DataFrames, whose cells may hold lists."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.helpers import load_warning
from tests.files.tables import (
    IDS,
    LABELS,
    LOGITS,
    NUMBERS,
    PROBS,
    SHUFFLE,
    assert_read,
    member,
    records,
)
from tests.helpers import refused


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".jsonl", ".tsv.gz", None])
def test_other_formats_and_dataframes(suffix):
    pytest.importorskip({".parquet": "pyarrow", ".xlsx": "openpyxl"}.get(suffix, "pandas"))
    frames = {"a": pd.DataFrame(member(0)), "b": pd.DataFrame(member(1)).iloc[SHUFFLE]}
    frames["b"]["label"] = frames["b"]["label"].str.normalize("NFD")
    for name, frame in frames.items():
        if suffix == ".parquet":
            frame.set_index("id").to_parquet(name + suffix)
        elif suffix == ".xlsx":
            frame.to_excel(name + suffix, startrow=2, startcol=1)
        elif suffix == ".jsonl":
            frame.to_json(name + suffix, orient="records", lines=True, double_precision=15)
        elif suffix:
            frame.to_csv(name + suffix, sep="\t")
    predictions = pacdiag.load("." if suffix else frames)
    assert predictions.names == ("a", "b")
    assert_read(predictions, slice(2))


@pytest.mark.parametrize("ids", ["column", "index", "none"])
def test_the_default_json_of_pandas(ids):
    for m, rows in enumerate((slice(None), SHUFFLE)):
        frame = pd.DataFrame(member(m)).iloc[rows]
        if ids != "column":
            frame = frame.set_index("id") if ids == "index" else frame.drop(columns="id")
        frame.to_json(f"m{m}.json", double_precision=15)
    assert_read(pacdiag.load("m*.json"), slice(2))


@pytest.mark.parametrize(
    "saved",
    [
        {"a": {"y": [0, 1], "probs": [0.2, 0.8]}, "b": {"y": [0, 1], "probs": [0.4, 0.6]}},
        {"label": 1, "prob": 0.8},
        {"labels": {"a": [0, 1], "b": [0, 1]}, "probs": {"a": [0.2, 0.8], "b": [0.4, 0.6]}},
        {"label": {"0": 1, "1": 0}, "prob": {"0": 0.8, "2": 0.3}},
        {"columns": ["label", "prob"], "index": [0, 1], "data": [[1, 0.8], [0]]},
        {},
    ],
    ids=["members first", "one record", "by member", "other rows", "ragged split", "empty"],
)
def test_other_json_objects_are_not_taken_for_columns(saved):
    Path("a.json").write_text(json.dumps(saved))
    with refused("bad_json", saying='orient="records"'):
        pacdiag.load("a.json")


def test_json_lines_with_lists():
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records(0))))
    assert_read(pacdiag.load("a.jsonl"), slice(1))


def test_json_by_its_shorter_suffix():
    Path("a.json").write_text("\n".join(map(json.dumps, records(0))))
    Path("b.json").write_text(json.dumps(records(1), indent=2))
    assert_read(pacdiag.load("*.json"), slice(2))
    for indent in None, 2:
        whole = {"logits": LOGITS.tolist(), "labels": LABELS.tolist()}
        Path("a.json").write_text(json.dumps(whole, indent=indent))
        with refused("bad_json", file="a.json", saying="one object per line"):
            pacdiag.load("a.json")


@pytest.mark.parametrize("indent", [None, 1])
def test_json_with_a_list_a_column(indent):
    for m in range(3):
        columns = {"labels": LABELS.tolist(), "probs": PROBS[m].tolist()}
        Path(f"m{m}.json").write_text(json.dumps(columns, indent=indent))
    assert_read(pacdiag.load("m*.json"))


def test_an_ignored_record_needs_no_list():
    rows = [{"label": -100, "logits": None}, {"label": -100}, *records(0)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert_read(pacdiag.load("a.jsonl", ignore_label=-100), slice(1))


def save_sequences(name, **columns):
    if name.endswith(".parquet"):
        pytest.importorskip("pyarrow")
        pd.DataFrame(columns).to_parquet(name)
    else:
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def sequences(array, edges):
    return [part.tolist() for part in np.split(array, edges)]


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
@pytest.mark.parametrize("edges", [[20, 40], [0, 7, 8, 31]])
def test_a_sequence_of_tokens_a_row(suffix, edges):
    labels = np.where(np.arange(60) % 7, LABELS, -100)
    for m in range(2):
        save_sequences(
            f"m{m}{suffix}",
            text=IDS[: len(edges) + 1].tolist(),
            input_ids=sequences(NUMBERS, edges),
            labels=sequences(labels, edges),
            logits=sequences(LOGITS[m], edges),
        )
    (warning,) = load_warning("dependent_rows", ".", ignore_label=-100).warnings
    assert warning.facts["column"] == "sequence_id"
    found, kept = pacdiag.load(".", ignore_label=-100, groups="sequence_id"), labels >= 0
    assert_array_equal([member[:] for member in found.members], LOGITS[:2, kept])
    assert_array_equal(found.labels, LABELS[kept])
    assert_array_equal(found.groups, np.searchsorted(edges, np.arange(60), "right")[kept])


def test_lists_of_lists_that_may_not_be_tokens():
    labels, logits = sequences(LABELS, [7]), sequences(LOGITS[0], [8])
    with refused("token_counts_differ", row=0, saying=("7", "8")):
        pacdiag.load(save_sequences("a.jsonl", labels=labels, logits=logits))
    with refused("lists_as_labels", column="labels"):
        pacdiag.load(save_sequences("a.jsonl", labels=labels, preds=labels))
    by_member = LOGITS.swapaxes(0, 1).tolist()
    with refused("ambiguous_lists", column="logits"):
        pacdiag.load(save_sequences("a.jsonl", labels=np.eye(3)[LABELS].tolist(), logits=by_member))
    assert_read(pacdiag.load(save_sequences("a.jsonl", labels=LABELS.tolist(), logits=by_member)))


def test_the_sequences_of_different_shards_are_different_groups():
    for part, rows in enumerate(np.arange(60).reshape(3, 4, 5)):
        lines = ({"labels": LABELS[r].tolist(), "logits": LOGITS[0, r].tolist()} for r in rows)
        Path(f"part{part}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    scores = pacdiag.score(pacdiag.Shards("part*.jsonl", groups="sequence_id"))
    assert_array_equal(scores.groups, np.arange(60) // 5)
