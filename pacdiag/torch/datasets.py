"""Fashion-MNIST, CIFAR-10 and CIFAR-100, from their official files.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf. The CIFARs were collected and
labelled by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton. Their pickled archives are never read.
"""

import gzip
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pacdiag._errors import InputError, check_choice, needing_extra

__all__ = ["Data", "crop_and_flip", "load"]

_Pair = tuple[Tensor, Tensor]
_CIFAR_MEAN, _CIFAR_SD = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
_FASHION_CLASSES = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
    "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
)  # fmt: skip
_SYSTEM_FOLDER = Path("/usr/share/datasets")


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """The result of `load`.

    Attributes
    ----------
    train, test : (inputs, labels)
        Float32 images [examples, channels, height, width]. Fashion-MNIST is scaled to [0, 1], and
        the CIFARs are standardised by channel.
    classes : tuple of str
    augment : callable or None
        The usual augmentation, for `fit`: `crop_and_flip` for the CIFARs.
    mean, sd : tuple of float
        One value, or one for each channel: ``inputs * sd + mean`` gives the pixels in [0, 1].
    """

    train: _Pair
    test: _Pair
    classes: tuple[str, ...]
    augment: Callable[[Tensor], Tensor] | None
    mean: tuple[float, ...] = (0.0,)
    sd: tuple[float, ...] = (1.0,)


class _Origin(NamedTuple):
    url: str
    checksums: Mapping[str, str]  # the MD5 of each file under the URL
    folder: str  # where the files unpack to
    files: Sequence[str]  # all that is read: training data, test data, class names


_FASHION_FILES = {
    "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
}
_ORIGINS = {
    "fashion-mnist": _Origin(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _FASHION_FILES,
        "FashionMNIST/raw",
        [name.removesuffix(".gz") for name in _FASHION_FILES],
    ),
    "cifar10": _Origin(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        "cifar-10-batches-bin",
        [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin", "batches.meta.txt"],
    ),
    "cifar100": _Origin(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
        "cifar-100-binary",
        ["train.bin", "test.bin", "fine_label_names.txt"],
    ),
}


def load(name: str, folder: str | os.PathLike[str] | None = None) -> Data:
    """Read ``"fashion-mnist"``, ``"cifar10"`` or ``"cifar100"``.

    ``folder`` holds the official files, packed or not, and is not held to their checksums. Without
    it they come from /usr/share/datasets, or are downloaded once, with their checksums verified,
    to $PACDIAG_CACHE or else your cache folder. Only that needs the package pooch.
    """
    check_choice("The data set", name, _ORIGINS)
    origin = _ORIGINS[name]
    place = _SYSTEM_FOLDER if folder is None else Path(folder).expanduser()
    files = _read(place, name, origin)
    if files is None and folder is None:
        place = _download(origin)
        files = _read(place, name, origin)
    if files is None:
        raise InputError(
            f"{place}: {name} is not here. It needs {', '.join(origin.checksums)}, packed or "
            "unpacked. The CIFARs' Python versions are pickles, and are never read.",
            code="dataset_not_found",
            file=str(place),
        )
    named = [(f"{place}, {file}", data) for file, data in zip(origin.files, files, strict=True)]
    if name == "fashion-mnist":
        return Data(_idx_pair(*named[:2]), _idx_pair(*named[2:]), _FASHION_CLASSES, None)
    size = 10 if name == "cifar10" else 100
    classes = tuple(files[-1].decode(errors="replace").split())
    if len(classes) != size:
        raise _damaged(named[-1][0], f"it names {len(classes)} classes, not {size}.")
    train, test = _cifar_pair(named[:-2], size), _cifar_pair(named[-2:-1], size)
    return Data(train, test, classes, crop_and_flip, _CIFAR_MEAN, _CIFAR_SD)


def crop_and_flip(images: Tensor, padding: int = 2) -> Tensor:
    """Shift each image by up to ``padding`` pixels, filling with 0, and mirror half of them."""
    n, _, height, width = images.shape
    device = images.device
    down, across = torch.randint(2 * padding + 1, (2, n, 1), device=device)
    rows, columns = torch.arange(height, device=device), torch.arange(width, device=device)
    columns = torch.where(torch.rand(n, 1, device=device) < 0.5, columns.flip(0), columns)
    index = (rows + down)[:, :, None] * (width + 2 * padding) + (columns + across)[:, None, :]
    padded = torch.nn.functional.pad(images, [padding] * 4).flatten(2)
    return padded.gather(2, index.view(n, 1, -1).expand(-1, images.shape[1], -1)).view(images.shape)


def _download(origin: _Origin) -> Path:
    with needing_extra("torch"):  # imported here, since machines with a GPU often lack it
        import pooch

    cache = Path(os.environ.get("PACDIAG_CACHE") or pooch.os_cache("pacdiag")).expanduser()
    for file, checksum in origin.checksums.items():
        try:
            pooch.retrieve(origin.url + file, f"md5:{checksum}", file, cache, progressbar=True)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not download {origin.url}{file} to {cache}: {error} Fetch it yourself, and "
                "pass its folder (--data).",
                code="download_failed",
                file=file,
            ) from None
    return cache


def _read(folder: Path, name: str, origin: _Origin) -> list[bytes] | None:
    """Return the contents of the origin's files, or None if they are not in this folder."""
    for place in folder, folder / name, folder / origin.folder, folder / name / origin.folder:
        with _reading(place):
            paths = [path for file in origin.files if (path := _plain_or_gzipped(place / file))]
            archive = place / next(iter(origin.checksums))
            has_archive = archive.name.endswith(".tar.gz") and archive.is_file()
        if len(paths) == len(origin.files):
            return [_file_contents(path) for path in paths]
        if has_archive:
            return _archive_contents(archive, origin.files)
    return None


def _plain_or_gzipped(path: Path) -> Path | None:
    for candidate in path, path.with_name(f"{path.name}.gz"):
        if candidate.is_file():
            return candidate
    return None


def _file_contents(path: Path) -> bytes:
    with _reading(path):
        data = path.read_bytes()
        return gzip.decompress(data) if path.suffix == ".gz" else data


def _archive_contents(path: Path, files: Sequence[str]) -> list[bytes]:
    contents = {}
    with _reading(path), tarfile.open(path, "r|gz") as archive:
        for entry in archive:
            if entry.isfile() and (stream := archive.extractfile(entry)):
                contents[Path(entry.name).name] = stream.read()
        return [contents[file] for file in files]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, KeyError, zlib.error, tarfile.TarError) as error:
        problem = f"the file is cut off, damaged or unreadable ({error})."
        raise _damaged(str(path), problem) from None


def _damaged(place: str, problem: str) -> InputError:
    return InputError(f"{place}: {problem}", code="damaged_file", file=place)


def _idx_pair(images: tuple[str, bytes], labels: tuple[str, bytes]) -> _Pair:
    n = max(len(labels[1]) - 8, 0)
    parts = []
    for (place, data), header in (images, (0x803, n, 28, 28)), (labels, (0x801, n)):
        start = np.array(header, ">u4").tobytes()
        if not data.startswith(start) or len(data) != len(start) + np.prod(header[1:]):
            raise _damaged(place, f"is cut off, or does not match the {n:,} labels.")
        parts.append(torch.tensor(np.frombuffer(data, np.uint8, offset=len(start))))
    return parts[0].view(n, 1, 28, 28) / 255, _checked(parts[1], 10, labels[0])


def _cifar_pair(files: Sequence[tuple[str, bytes]], n_classes: int) -> _Pair:
    start = 1 if n_classes == 10 else 2  # CIFAR-100 has a coarse label before the fine one
    pixels, labels = [], []
    for place, data in files:
        if not data or len(data) % (start + 3072):
            raise _damaged(place, "is cut off, or is not in the CIFAR binary format.")
        rows = torch.tensor(np.frombuffer(data, np.uint8)).view(-1, start + 3072)
        pixels.append(rows[:, start:])
        labels.append(_checked(rows[:, start - 1], n_classes, place))
    mean, sd = torch.tensor([_CIFAR_MEAN, _CIFAR_SD]).view(2, 3, 1, 1)
    images = torch.cat(pixels).view(-1, 3, 32, 32).float()
    return images.div_(255).sub_(mean).div_(sd), torch.cat(labels)


def _checked(labels: Tensor, n_classes: int, place: str) -> Tensor:
    if (labels >= n_classes).any():
        raise _damaged(place, f"holds the label {labels.max()}, for {n_classes} classes.")
    return labels.long()
