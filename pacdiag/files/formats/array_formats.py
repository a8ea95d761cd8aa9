"""The file formats that hold arrays by key. Nothing is ever unpickled.

Each reader lists a file's arrays without reading them. Large ones are later memory-mapped where
their bytes lie in one piece, and sliced on demand where they do not.
"""

import json
import math
import pickle
import struct
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from pacdiag._errors import InputError, MissingExtra, needing_extra
from pacdiag._types import Array
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.batches import Batches, flattened
from pacdiag.predictions.arrays import as_array
from pacdiag.predictions.lazy import Index, from_bfloat16, lazy
from pacdiag.predictions.limits import check_limit

#: Smaller arrays are read whole, so that many members do not hold as many files open.
MAP_FROM_BYTES = 1 << 24
_SAFETENSORS_TYPES = {
    "BOOL": "?", "BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8",
    "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8",
    "U8": "u1", "U16": "<u2", "U32": "<u4", "U64": "<u8",
}  # fmt: skip


class Entry(NamedTuple):
    """An array that is yet to be read; ``read`` is None if it is pickled."""

    shape: tuple[int, ...]
    read: Callable[[], Array] | None
    note: str | None = None


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn whatever reading a bad file raises into an InputError that names it."""
    try:
        yield
    except (InputError, MissingExtra):
        raise
    except MemoryError:
        raise InputError(f"{place}: does not fit in memory. Save it as a .npy file.") from None
    except Exception as error:  # no reader documents what it raises on damaged bytes
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{place}: cannot be read ({error.strerror}).") from None
        raise InputError(
            f"{place}: the file is cut off or damaged ({error!s:.200}). Save or copy it again."
        ) from None


def entries(path: Path) -> dict[str, Entry]:
    """List the arrays of a file. The only array of a file without keys has the key ``""``."""
    with path.open("rb") as stream:
        magic = stream.read(9)
    suffix = path.suffix.lower()
    if magic.startswith(np.lib.format.MAGIC_PREFIX):
        with path.open("rb") as stream:
            return {"": _npy(stream, path, None, path.stat().st_size)}
    if suffix in (".pt", ".pth"):
        return _torch(path)
    if suffix == ".safetensors":
        return _safetensors(path)
    if magic.startswith(b"PK"):
        return _npz(path)
    if magic.startswith(b"CDF"):
        raise InputError(f"{path}: this is NetCDF 3. Save it as NetCDF 4, as ArviZ does.")
    if magic.startswith(b"\x89HDF") or suffix in (".h5", ".hdf5", ".nc"):
        return _hdf5(path)
    if magic.startswith(b"\x80") or suffix in (".pkl", ".pickle", ".joblib"):
        raise InputError(
            f"{path}: holds pickled Python objects, which are never loaded. Save the predictions "
            "with numpy.savez."
        )
    if len(magic) < 6:
        raise InputError(f"{path}: the file is empty or cut off. Save or copy it again.")
    return {}


def _check_size(shape: tuple[int, ...], itemsize: int, held: int, place: object) -> int:
    """Return the bytes that a header promises, if they are there."""
    promised = math.prod(shape) * itemsize
    check_limit("bytes in one array", max(promised, math.prod(shape)), place)
    if promised > held:
        raise InputError(
            f"{place}: the file is cut off. An array of shape {shape} needs {promised:,} bytes, "
            f"and {held:,} are there. Save or copy it again."
        )
    return promised


def _raw(
    path: Path, offset: int, shape: tuple[int, ...], dtype: Any, order: Literal["C", "F"] = "C"
) -> Array:
    held = path.stat().st_size - offset
    if _check_size(shape, np.dtype(dtype).itemsize, held, path) >= MAP_FROM_BYTES:
        return np.asarray(np.memmap(path, dtype, "r", offset, shape, order))
    return np.fromfile(path, dtype, math.prod(shape), offset=offset).reshape(shape, order=order)


def _npz(path: Path) -> dict[str, Entry]:
    found = {}
    with zipfile.ZipFile(path) as archive:
        check_limit("arrays", len(archive.infolist()), path)
        for part in archive.infolist():
            if part.filename.endswith(".npy"):
                with archive.open(part) as stream:
                    found[part.filename[:-4]] = _npy(stream, path, part, part.file_size)
    return found


def _npy(stream: IO[bytes], path: Path, part: zipfile.ZipInfo | None, size: int) -> Entry:
    """Describe a .npy file, or that ``part`` of an archive."""
    npy = np.lib.format
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        return Entry(shape, None)
    start = stream.tell()
    promised = _check_size(shape, dtype.itemsize, size - start, path)
    if part is not None:
        if part.compress_type != zipfile.ZIP_STORED or promised < MAP_FROM_BYTES:
            return Entry(shape, partial(_unzip, path, part, shape))
        with path.open("rb") as archive:  # the local header ends with two lengths
            archive.seek(part.header_offset + 26)
            start += part.header_offset + 30 + sum(struct.unpack("<HH", archive.read(4)))
    return Entry(shape, partial(_raw, path, start, shape, dtype, "F" if fortran else "C"))


def _unzip(path: Path, part: zipfile.ZipInfo, shape: tuple[int, ...]) -> Array:
    check_limit("bytes to unpack into memory", part.file_size, path)
    if part.compress_type == zipfile.ZIP_DEFLATED:  # which shrinks at most 1,032 times
        _check_size((part.file_size,), 1, 1032 * path.stat().st_size, f"{path}, shape {shape}")
    with zipfile.ZipFile(path) as archive, archive.open(part) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def _safetensors(path: Path) -> dict[str, Entry]:
    with needing_extra("safetensors"):
        import safetensors

    # The library checks the header. It can neither map a tensor nor give NumPy a bfloat16.
    with safetensors.safe_open(path, "numpy"), path.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
    header.pop("__metadata__", None)

    def read(tensor: Mapping[str, Any]) -> Array:
        if (dtype := _SAFETENSORS_TYPES.get(tensor["dtype"])) is None:
            raise InputError(f"{path}: cannot read {tensor['dtype']}. Save 16 bits or more.")
        array = _raw(path, start + tensor["data_offsets"][0], tuple(tensor["shape"]), dtype)
        return from_bfloat16(array) if tensor["dtype"] == "BF16" else array

    return {key: Entry(tuple(own["shape"]), partial(read, own)) for key, own in header.items()}


def _torch(path: Path) -> dict[str, Entry]:
    with needing_extra("torch"):
        import torch

    mapped = zipfile.is_zipfile(path) and path.stat().st_size >= MAP_FROM_BYTES
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about pickle protocols
            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: is damaged, or holds pickled objects such as NumPy arrays, which are never "
            'loaded. Save tensors only, as in torch.save({"logits": a, "labels": y}, file).'
        ) from None

    def read(value: Any) -> Array:
        if isinstance(value, Batches):
            return np.concatenate([np.asarray(read(part)) for part in value.parts], value.axis)
        if getattr(value, "dtype", None) == torch.bfloat16:
            return from_bfloat16(value.detach().view(torch.int16).numpy().view(np.uint16))
        return as_array(value, str(path))

    found: dict[str, Entry] = {}
    for key, value in flattened(saved, path):
        check_limit("arrays", len(found), path)
        note = None
        if isinstance(value, Batches):
            shape = value.shape
            check_limit("bytes to unpack into memory", math.prod(shape), path)
            note = f"Joined the {len(value.parts):,} tensors of {key or path.name!r} as batches."
        else:
            shape = tuple((value if torch.is_tensor(value) else np.array(value, object)).shape)
            check_limit("bytes in one array", math.prod(shape), path)
        found[key] = Entry(shape, partial(read, value), note)
    return found


def _hdf5(path: Path) -> dict[str, Entry]:
    with needing_extra("hdf5"):
        import h5py

    shapes: dict[str, tuple[int, ...]] = {}
    draws = {}

    def visit(key: str, item: Any) -> None:  # which follows no link out of the file
        check_limit("arrays", len(shapes), path)
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            shapes[key] = item.shape
            if usual_names.is_posterior(f"/{key}") and item.ndim >= 2 and "chain" in item.parent:
                draws[f"/{key}"] = (math.prod(item.shape[:2]), math.prod(item.shape[2:]))

    def read(key: str, shape: tuple[int, ...]) -> Array:
        array = _dataset(path, h5py.File(path, "r")[key])
        return array if array.shape == shape else np.asarray(array).reshape(shape)

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    if not draws and "posterior/chain" in shapes:
        raise InputError(
            f"{path}: this posterior has no log_likelihood group. Compute it before saving, as "
            "with pymc.compute_log_likelihood."
        )
    if any(key.endswith(("block0_values", "_i_table/index/indices")) for key in shapes):
        raise InputError(f"{path}: this is a pandas store. Save the table as Parquet or CSV.")
    return {key: Entry(own, partial(read, key, own)) for key, own in (draws or shapes).items()}


def _dataset(path: Path, dataset: Any) -> Array:
    place = f"{path}, array {dataset.name!r}"
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{place}: its values lie in other files. Give those files instead.")
    if dataset.chunks is None:
        _check_size(dataset.shape, dataset.dtype.itemsize, dataset.id.get_storage_size(), place)
    else:
        check_limit("bytes in one array", dataset.nbytes, place)
        sides = zip(dataset.shape, dataset.chunks, strict=True)
        if dataset.id.get_num_chunks() < math.prod(-(-side // chunk) for side, chunk in sides):
            raise InputError(f"{place}: parts of it were never written. Save it again.")
    if dataset.dtype.kind in "OS":
        return np.array(dataset.asstr("utf-8")[()], dtype=str)
    if dataset.nbytes < MAP_FROM_BYTES:
        return np.asarray(dataset[()])
    if (offset := dataset.id.get_offset()) is not None:
        return _raw(path, offset, dataset.shape, dataset.dtype)
    return lazy(dataset.shape, dataset.dtype, partial(_slice, place, dataset))


def _slice(place: str, dataset: Any, index: Index) -> Array:
    with reading(place):
        return np.asarray(dataset[index])
