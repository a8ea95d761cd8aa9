"""Names that look like numbers, or were saved as bytes, stay as they were written."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pacdiag
from tests.files.helpers import facts_of
from tests.files.tables import (
    BINARY,
    CLASSES,
    FLAGS,
    LABELS,
    LOGITS,
    PROBS,
    SHUFFLE,
    assert_binary,
    assert_read,
    member,
    save_as,
    scored,
    write,
)

SUFFIXES = [".csv", ".jsonl", "frame"]
NAMES = [["01", "02", "03"], ["1.1", "1.10", "1.2"], ["1e3", "2e3", "5"], ["NA", "EU", "None"]]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("names", NAMES, ids=" ".join)
def test_groups_members_and_classes(suffix, names):
    cells = np.array(names)[LABELS]
    source = save_as(suffix, {"site": cells, "label": FLAGS, "prob": BINARY[0]})
    assert_array_equal(pacdiag.load(source, groups="site").groups, cells)
    long = {"model": np.repeat(names, 60), "label": np.tile(FLAGS, 3), "prob": BINARY.ravel()}
    assert pacdiag.load(save_as(suffix, long)).names == tuple(names)
    found = pacdiag.load(save_as(suffix, {"label": cells, **scored(0, names=names)}))
    assert_read(found, slice(1))
    assert found.class_names == tuple(names)


def test_a_class_named_na_among_numbers():
    names = ["NA", "1", "2"]
    path = write("a.csv", {"label": np.array(names)[LABELS], **scored(0, names=names)})
    assert_read(pacdiag.load(path), slice(1))


@pytest.mark.parametrize(("names", "kind"), [(["01", "1", "001"], None), (NAMES[1], "votes")])
def test_votes_that_numbers_would_merge(names, kind):
    votes = LOGITS[0].argmax(1)
    labels = np.minimum(LABELS, 1)  # so one class has only votes
    path = write("a.csv", {"label": np.array(names)[labels], "pred": np.array(names)[votes]})
    found = pacdiag.load(path, kind=kind)
    assert_array_equal(found.members[0] == found.labels, votes == labels)


def test_ids_that_look_like_fractions():
    ids = [f"1.{i}" for i in range(60)]
    for m, rows in enumerate((slice(None), SHUFFLE)):
        write(f"m{m}.csv", {"id": ids, "label": FLAGS, "prob": BINARY[m]}, rows)
    assert_binary(pacdiag.load("."))


def test_padded_groups_across_shards():
    sites = [f"{i // 3:02d}" for i in range(60)]
    for part, rows in enumerate((slice(32), slice(32, None))):
        write(f"part{part}.csv", {"site": sites, "label": FLAGS, "prob": BINARY[0]}, rows)
    assert_array_equal(pacdiag.score(pacdiag.Shards("part?.csv", groups="site")).groups, sites)


def test_bytes_are_utf8():
    names = np.char.encode(CLASSES, "utf-8")
    np.savez("a.npz", logits=LOGITS, y=names[LABELS], classes=names, member_names=names)
    found = pacdiag.load("a.npz", groups="y")
    assert found.class_names == found.names == tuple(CLASSES)
    assert_array_equal(found.groups, CLASSES[LABELS])
    scores = pacdiag.score(LOGITS, names[LABELS].astype(object), classes=names.tolist())
    assert_array_equal(scores.labels, LABELS)


def test_a_bad_byte_after_a_byte_order_mark():
    columns = member(0)
    path = write("a.csv", {"label": columns.pop("label"), **columns})
    path.write_bytes(path.read_text("utf-8").encode("utf-8-sig").replace(b"img7,", b"\xe9,"))
    found = pacdiag.load(path)
    assert_read(found, slice(1))
    assert facts_of(found, "escaped_bytes")["line"] == 9
    assert pacdiag.load(path, encoding="cp1252")._row_ids.values[7] == "é"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_lists_of_numpy_scalars(suffix):
    lists = [f"[{', '.join(f'np.float64({p})' for p in row)}]" for row in PROBS[0].tolist()]
    found = pacdiag.load(Path(save_as(suffix, {"label": LABELS, "probs": lists})))
    assert_allclose(found.members, PROBS[:1])
