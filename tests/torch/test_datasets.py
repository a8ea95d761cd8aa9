"""The official formats, on tiny files written here and served on loopback."""

import gzip
import hashlib
import http.server
import runpy
import struct
import sys
import tarfile
import threading
from functools import partial

import numpy as np
import pytest
import torch

from pacdiag._errors import MissingExtra
from pacdiag.torch import datasets
from tests.helpers import refused

PIXELS = np.random.default_rng(0).integers(256, size=(4, 3072), dtype=np.uint8)
LABELS = np.uint8([3, 9, 0, 1])


def write_fashion(folder):
    for split in "train", "t10k":
        images = struct.pack(">4I", 2051, 4, 28, 28) + PIXELS[:, :784].tobytes()
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 2049, 4) + bytes(LABELS)
        )


def write_cifar(folder, name):
    origin, size = datasets._ORIGINS[name], int(name.removeprefix("cifar"))
    (folder := folder / origin.folder).mkdir()
    coarse = [LABELS + 1] if size == 100 else []
    rows = np.column_stack([*coarse, LABELS, PIXELS])
    for file in origin.files[:-1]:
        (folder / file).write_bytes(rows.tobytes())
    (folder / origin.files[-1]).write_text("".join(f"class_{k}\n" for k in range(size)) + "\n")
    return folder


def test_fashion_mnist(tmp_path, monkeypatch):
    (tmp_path / "fashion-mnist").mkdir()
    write_fashion(tmp_path / "fashion-mnist")
    monkeypatch.setattr(datasets, "_SYSTEM_FOLDER", tmp_path)
    inputs, labels = datasets.load("fashion-mnist").test
    assert (inputs.shape, labels.tolist()) == ((4, 1, 28, 28), LABELS.tolist())
    assert inputs[2, 0, 1, 5].item() == pytest.approx(PIXELS[2, 33] / 255)


@pytest.mark.parametrize(("name", "examples"), [("cifar10", 20), ("cifar100", 4)])
def test_cifar(name, examples, tmp_path):
    inner = write_cifar(tmp_path, name)
    for folder in tmp_path, inner:
        data = datasets.load(name, folder)
        assert (len(data.train[1]), data.test[1].tolist()) == (examples, LABELS.tolist())
        green = (PIXELS[2, 1024 + 32 + 5] / 255 - 0.4822) / 0.1994
        assert data.test[0][2, 1, 1, 5].item() == pytest.approx(green, abs=1e-5)


def test_missing_and_cut_off_files(tmp_path):
    with refused("dataset_not_found", file=str(tmp_path), saying=["cifar10", "pickles"]):
        datasets.load("cifar10", tmp_path)
    write_fashion(tmp_path)
    for name, path in [
        ("fashion-mnist", tmp_path / "t10k-labels-idx1-ubyte"),
        ("fashion-mnist", tmp_path / "train-images-idx3-ubyte.gz"),
        ("cifar10", write_cifar(tmp_path, "cifar10") / "data_batch_2.bin"),
    ]:
        path.write_bytes(path.read_bytes()[:-1])
        with refused("damaged_file", saying="cut off"):
            datasets.load(name, tmp_path)


def test_only_a_download_needs_pooch(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    without = runpy.run_path(datasets.__file__)["load"]
    monkeypatch.setitem(without.__globals__, "_SYSTEM_FOLDER", tmp_path / "absent")
    write_fashion(tmp_path)
    assert without("fashion-mnist", tmp_path).test[1].tolist() == LABELS.tolist()
    with pytest.raises(MissingExtra, match="pooch, which comes with the extra 'torch'"):
        without("fashion-mnist")


def test_downloads_are_verified_and_kept(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pooch")
    served, cache = tmp_path / "served", tmp_path / "cache"
    served.mkdir()
    archive = served / "cifar-10-binary.tar.gz"
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(write_cifar(tmp_path, "cifar10"), "cifar-10-batches-bin")
    monkeypatch.setenv("PACDIAG_CACHE", str(cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(datasets, "_SYSTEM_FOLDER", tmp_path / "absent")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = datasets._ORIGINS["cifar10"]._replace(
            url=f"http://127.0.0.1:{server.server_port}/"
        )
        monkeypatch.setitem(datasets._ORIGINS, "cifar10", origin)
        with refused("download_failed", file=archive.name, saying="does not match"):
            datasets.load("cifar10")
        assert not list(cache.iterdir())

        checksums = {archive.name: hashlib.md5(archive.read_bytes()).hexdigest()}
        monkeypatch.setitem(datasets._ORIGINS, "cifar10", origin._replace(checksums=checksums))
        assert datasets.load("cifar10").test[1].tolist() == LABELS.tolist()
        assert "100%" in capsys.readouterr().err
        server.shutdown()
    assert datasets.load("cifar10").classes[9] == "class_9"


def test_crops_and_flips_are_the_fifty_that_there_are():
    image = torch.arange(1.0, 85).view(1, 2, 6, 7)
    padded = torch.nn.functional.pad(image, [2] * 4)
    crops = torch.cat([padded[..., i : i + 6, j : j + 7] for i in range(5) for j in range(5)])
    torch.manual_seed(0)
    found = datasets.crop_and_flip(image.expand(2000, -1, -1, -1))
    assert torch.equal(found.unique(dim=0), torch.cat([crops, crops.flip(-1)]).unique(dim=0))
