"""Links inside an HDF5 file are followed, and no others."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.helpers import facts_of
from tests.files.tables import LABELS, LOGITS, assert_read
from tests.helpers import refused

h5py = pytest.importorskip("h5py")


def save(items, name="a.h5"):
    with h5py.File(name, "w") as file:
        for key, item in items.items():
            file[key] = item
    return name


@pytest.mark.parametrize("target", ["/data/species", "data/species", "/alias/kind"])
def test_soft_links(target):
    links = {"alias": "/data", "data/kind": "species", "labels": target, "logits": "/data/z"}
    links = {key: h5py.SoftLink(path) for key, path in links.items()}
    path = save({"data/z": LOGITS, "data/species": LABELS, **links})
    assert_read(pacdiag.load(path))
    assert_read(pacdiag.load(path, key="data/z", labels_key="alias/species"))


def test_a_second_hard_link():
    with h5py.File(save({"logits": LOGITS, "data/species": LABELS}), "a") as file:
        file["labels"] = file["data/species"]
    assert_read(pacdiag.load("a.h5"))


def test_a_second_name_makes_no_second_member():
    runs = {f"run{m}/logits": LOGITS[m] for m in range(3)}
    links = {"best": "/run1", "logits": "/run2/logits", "y": "/labels"}
    path = save({**runs, "labels": LABELS, **{k: h5py.SoftLink(p) for k, p in links.items()}})
    assert_read(pacdiag.load(path))
    assert_read(pacdiag.load(path, key="best/logits"), slice(1, 2))


@pytest.mark.parametrize(
    ("target", "fault"),
    [("/gone", "to nothing"), ("/labels", "in a circle"), ("/out/labels", "another file, 'b.h5'")],
)
def test_links_that_are_not_followed(target, fault):
    other = save({"labels": LABELS}, "b.h5")
    links = {"labels": h5py.SoftLink(target), "out": h5py.ExternalLink(other, "/")}
    path = save({"logits": LOGITS, **links})
    with refused("broken_link", key="labels", saying=(fault, "labels=", "--labels")):
        pacdiag.load(path)
    assert_read(pacdiag.load(path, labels=other))


def test_a_member_in_another_file_is_not_left_out_in_silence():
    other = save({"logits": LOGITS[1]}, "b.h5")
    path = save(
        {"a/logits": LOGITS[0], "b/logits": h5py.ExternalLink(other, "logits"), "y": LABELS}
    )
    with refused("broken_link", key="b/logits", saying="--key"):
        pacdiag.load(path)
    found = pacdiag.load(path, key="a/logits")
    assert_read(found, slice(1))
    assert facts_of(found, "broken_link")["key"] == "b/logits"


def test_bytes_that_are_not_utf8_stay_different():
    names = np.array([b"caf\xe9", b"caf\xe8", "thé".encode()])
    found = pacdiag.load(save({"logits": LOGITS, "labels": names[LABELS], "classes": names}))
    assert found.class_names == ("caf\\xe9", "caf\\xe8", "thé")
    assert_array_equal(found.labels, LABELS)
