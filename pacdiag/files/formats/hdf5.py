"""HDF5 files. Large arrays are memory-mapped, or read in slices where they are chunked."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._types import Array
from pacdiag.files.formats import raw
from pacdiag.files.formats.array_file import ArrayFile, Entry, reading
from pacdiag.files.formats.options import FileOptions
from pacdiag.predictions.lazy import Index, lazy
from pacdiag.predictions.limits import check_limit


def is_hdf5(path: Path, start: bytes) -> bool:
    return start.startswith(b"\x89HDF") or path.suffix.lower() in (".h5", ".hdf5")


def open_hdf5(path: Path) -> Any:
    with needing_extra("hdf5"):
        import h5py

    return h5py.File(path, "r")


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    shapes = dataset_shapes(path)
    if any(key.endswith(("block0_values", "_i_table/index/indices")) for key in shapes):
        raise InputError(
            f"{path}: this is a pandas store. Save the table as Parquet or CSV.",
            code="unsupported_storage",
            file=str(path),
        )
    entries = {
        key: Entry(shape, partial(_read_dataset, path, key)) for key, shape in shapes.items()
    }
    return [ArrayFile(path, entries)]


def dataset_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """List the datasets of all groups. No link out of the file is followed."""
    shapes: dict[str, tuple[int, ...]] = {}

    def visit(key: str, item: Any) -> None:
        check_limit("arrays", len(shapes), path)
        if getattr(item, "shape", None) is not None:
            shapes[key] = item.shape

    with open_hdf5(path) as file:
        file.visititems(visit)
    return shapes


def check_stored(dataset: Any, path: Path) -> None:
    """Refuse a dataset whose values are not all in this file: HDF5 would fill in the rest."""
    place = _place(dataset, path)
    if dataset.external or dataset.is_virtual:
        raise InputError(
            f"{place}: its values lie in other files. Give those files instead.",
            code="unsupported_storage",
            file=str(path),
        )
    if dataset.chunks is None:
        held = dataset.id.get_storage_size()
        raw.check_size(dataset.shape, dataset.dtype.itemsize, held, path, place)
        return
    check_limit("bytes in one array", dataset.nbytes, place)
    sides = zip(dataset.shape, dataset.chunks, strict=True)
    if dataset.id.get_num_chunks() < math.prod(-(-side // chunk) for side, chunk in sides):
        raise InputError(
            f"{place}: parts of it were never written. Save it again.",
            code="damaged_file",
            file=str(path),
        )


def sliced(stored: Any, path: Path, place: str) -> Array:
    """Return an array that reads from a dataset only the slices that are asked for."""
    return lazy(stored.shape, stored.dtype, partial(_read_slice, stored, path, place))


def _read_slice(stored: Any, path: Path, place: str, index: Index) -> Array:
    with reading(path, place):
        return np.asarray(stored[index])


def _read_dataset(path: Path, key: str) -> Array:
    dataset = open_hdf5(path)[key]  # the file stays open for as long as the dataset is in use
    check_stored(dataset, path)
    if dataset.dtype.kind in "OS":
        return np.array(dataset.asstr("utf-8")[()], dtype=str)
    if not raw.is_large(dataset.nbytes):
        return np.asarray(dataset[()])
    if (offset := dataset.id.get_offset()) is not None:
        return raw.read_array(path, offset, dataset.shape, dataset.dtype)
    return sliced(dataset, path, _place(dataset, path))


def _place(dataset: Any, path: Path) -> str:
    return f"{path}, array {dataset.name!r}"
