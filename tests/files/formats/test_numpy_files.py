"""Damaged and pickled .npy and .npz files."""

import os
from pathlib import Path

import numpy as np
import pytest

import pacdiag
from pacdiag.files.formats import raw
from tests.files.arrays import LABELS, LOGITS
from tests.helpers import refused


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_file_cut_off_anywhere_is_refused_by_name(save, tmp_path):
    save("model", LOGITS[:, :5])
    (path,) = tmp_path.iterdir()
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with refused("damaged_file", file=str(path), saying=path.name):
            pacdiag.load(path)


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", logits=np.array([Trap()]))
    for name in "objects.npy", "objects.npz":
        with refused("pickled", file=name):
            pacdiag.load(name)
    assert not (tmp_path / "unpickled").exists()


def test_an_array_of_an_archive_has_its_checksum_checked():
    np.savez("all.npz", logits=LOGITS.repeat(10, axis=1), labels=LABELS.repeat(10))
    data = bytearray(Path("all.npz").read_bytes())
    data[len(data) // 2] ^= 1
    Path("all.npz").write_bytes(data)
    with refused("damaged_file", saying="'logits'"):
        pacdiag.load("all.npz")


def test_a_mapped_array_has_its_checksum_checked(monkeypatch):
    monkeypatch.setattr(raw, "MAP_FROM_BYTES", 1)
    test_an_array_of_an_archive_has_its_checksum_checked()
