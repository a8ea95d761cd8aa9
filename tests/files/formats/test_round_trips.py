"""Each format is written and read back, whole, in slices, and damaged."""

import io
import os
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pacdiag
from pacdiag.files.formats import raw
from tests.helpers import noisy_logits, peak_bytes, refused

LOGITS, LABELS = noisy_logits()


def _torch(path, arrays):
    torch = pytest.importorskip("torch")
    torch.save({key: torch.tensor(value) for key, value in arrays.items()}, path)


def _hdf5(path, arrays, **options):
    with pytest.importorskip("h5py").File(path, "w") as file:
        for key, value in arrays.items():
            file.create_dataset(key, data=value, **options)


def _table(path, arrays):
    size, n, _ = arrays["logits"].shape
    frame = pd.DataFrame(np.concatenate(arrays["logits"]).astype(float)).add_prefix("logit_")
    frame = frame.assign(member=np.arange(size).repeat(n), label=np.tile(arrays["labels"], size))
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix in (".parquet", ".xlsx"):
        pytest.importorskip("pyarrow" if path.suffix == ".parquet" else "openpyxl")
        (frame.to_parquet if path.suffix == ".parquet" else frame.to_excel)(path)
    else:
        frame.to_csv(path)


ARRAYS = {
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.pt": _torch,
    "a.safetensors": lambda p, a: pytest.importorskip("safetensors.numpy").save_file(a, p),
    "plain.h5": _hdf5,
    "packed.h5": lambda path, arrays: _hdf5(path, arrays, compression="gzip"),
}


WRITERS = ARRAYS | dict.fromkeys(["a.csv", "a.csv.gz", "a.parquet", "a.jsonl", "a.xlsx"], _table)


@pytest.fixture(scope="module", params=WRITERS)
def path(request, tmp_path_factory):
    return tmp_path_factory.mktemp("formats") / request.param


@settings(max_examples=8)
@given(
    st.integers(1, 3), st.integers(5, 12), st.integers(3, 4), st.sampled_from(["f2", "f4", "f8"])
)
def test_written_and_read_back(path, members, examples, classes, dtype):
    logits = ((noisy_logits(members, examples, classes)[0] * 64).round() / 64).astype(dtype)
    labels = np.arange(examples) % classes
    WRITERS[path.name](path, {"logits": logits, "labels": labels})
    predictions = pacdiag.load(path)
    assert_array_equal(predictions.members, logits)
    assert_array_equal(predictions.labels, labels)


def test_damage_gives_only_input_errors(path):
    WRITERS[path.name](path, {"logits": LOGITS[:, :8], "labels": LABELS[:8]})
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=25):
        for data in whole[:place], whole[:place] + rng.bytes(1) + whole[place + 1 :]:
            path.write_bytes(data)
            with suppress(pacdiag.InputError), warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                pacdiag.score(pacdiag.load(path))


@pytest.mark.filterwarnings("ignore:These are tokens")
@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("axis", [0, 1])
def test_tokens_read_in_slices(name, axis, tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "MAP_FROM_BYTES", 1)
    labels = np.where(np.arange(60) % 7, LABELS, -100)
    block = np.moveaxis(LOGITS.reshape(3, 6, 10, 4), 0, axis).copy()
    ARRAYS[name](tmp_path / name, {"logits": block, "labels": labels.reshape(6, 10)})
    predictions = pacdiag.load(tmp_path / name, ignore_label=-100, member_axis=axis)
    kept = LOGITS[:, labels >= 0]
    for rows in slice(None), slice(3, 40, 5), np.array([50, 2, 2, 17]):
        assert_array_equal([member[rows] for member in predictions.members], kept[:, rows])
    expected = pacdiag.score(kept, labels[labels >= 0]).log_likelihoods
    assert_array_equal(pacdiag.score(predictions).log_likelihoods, expected)


@pytest.mark.parametrize("name", ["plain.npz", "a.safetensors", "plain.h5", "packed.h5"])
def test_a_large_block_stays_on_disk(name, tmp_path):
    block = np.zeros((2, 5000, 1000), np.float32)
    ARRAYS[name](tmp_path / name, {"logits": block, "labels": np.arange(5000) % 10})
    assert pacdiag.load(tmp_path / name, ignore_label=0).members[1].shape == (4500, 1000)
    assert peak_bytes(lambda: pacdiag.load(tmp_path / name, ignore_label=0)) < block.nbytes / 8


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
def test_bfloat16(name, tmp_path):
    torch = pytest.importorskip("torch")
    save = torch.save if name == "a.pt" else pytest.importorskip("safetensors.torch").save_file
    logits = torch.tensor(LOGITS).bfloat16()
    save({"logits": logits, "labels": torch.tensor(LABELS)}, tmp_path / name)
    assert pacdiag.diagnose(pacdiag.load(tmp_path / name)) == pacdiag.diagnose(logits, LABELS)


def test_a_group_a_member(tmp_path):
    arrays = {f"run{m}/logits": LOGITS[i] for i, m in enumerate((1, 2, 10))}
    _hdf5(tmp_path / "a.h5", {**arrays, "labels": LABELS})
    predictions = pacdiag.load(tmp_path / "a.h5")
    assert predictions.names == ("run1", "run2", "run10")
    assert_array_equal(predictions.members, LOGITS)


@pytest.mark.parametrize("name", ["a.pt", "a.pkl"])
def test_a_pickle_is_not_run(name, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    torch = pytest.importorskip("torch")
    torch.save(Trap(), tmp_path / name, _use_new_zipfile_serialization=name == "a.pt")
    with refused("pickled", file=str(tmp_path / name)):
        pacdiag.load(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(("rows", "code"), [(10**9, "damaged_file"), (10**15, "over_limit")])
def test_a_header_that_claims_too_much(rows, code, tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (rows, 10)}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "a.npy").write_bytes(header.getvalue() + bytes(80))
    with refused(code, saying="a.npy"):
        pacdiag.load(tmp_path / "a.npy")


@pytest.mark.parametrize("chunks", [None, (1000, 10)])
def test_an_hdf5_array_that_was_never_written(chunks, tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("logits", (10**9, 10), "f4", chunks=chunks)
    with refused("damaged_file", saying="/logits"):
        pacdiag.load(tmp_path / "a.h5")


def test_too_many_members_or_classes():
    with refused("over_limit", what="members", size=2_000_000):
        pacdiag.score(np.broadcast_to(0.0, (2_000_000, 1, 2)))
    with refused("over_limit", what="classes"):
        pacdiag.score(np.broadcast_to(0.0, (1, 1, 10**8)))
