"""NumPy's .npy and .npz files. Nothing is unpickled, and large arrays are memory-mapped."""

import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from pacdiag._types import Array
from pacdiag.files.formats import raw
from pacdiag.files.formats.array_file import ArrayFile, Entry
from pacdiag.files.formats.checksums import check_part, seek_data
from pacdiag.files.formats.options import FileOptions
from pacdiag.predictions.limits import check_limit

_MOST_DEFLATION = 1032


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    length: int


def is_npy(path: Path, start: bytes) -> bool:
    return start.startswith(np.lib.format.MAGIC_PREFIX)


def is_npz(path: Path, start: bytes) -> bool:
    return start.startswith(b"PK")


def read_npy(path: Path, options: FileOptions) -> list[ArrayFile]:
    with path.open("rb") as stream:
        header = _read_header(stream, path.stat().st_size, path)
    read = None if header.dtype.hasobject else partial(_read_in_place, path, 0, header)
    return [ArrayFile(path, {"": Entry(header.shape, read)})]


def read_npz(path: Path, options: FileOptions) -> list[ArrayFile]:
    entries = {}
    with zipfile.ZipFile(path) as archive:
        check_limit("arrays", len(archive.infolist()), path)
        for part in archive.infolist():
            if part.filename.endswith(".npy"):
                with archive.open(part) as stream:
                    header = _read_header(stream, part.file_size, path)
                read = None if header.dtype.hasobject else partial(_read_part, path, part, header)
                entries[part.filename.removesuffix(".npy")] = Entry(header.shape, read)
    return [ArrayFile(path, entries, is_ordered=True)]


def _read_header(stream: IO[bytes], size: int, path: Path) -> _Header:
    """Read a .npy header, and check that the array fits in the ``size`` bytes that are there."""
    npy = np.lib.format
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if not dtype.hasobject:
        raw.check_size(shape, dtype.itemsize, size - stream.tell(), path)
    return _Header(shape, dtype, "F" if is_fortran else "C", stream.tell())


def _read_in_place(path: Path, start: int, header: _Header) -> Array:
    return raw.read_array(path, start + header.length, header.shape, header.dtype, header.order)


def _read_part(path: Path, part: zipfile.ZipInfo, header: _Header) -> Array:
    """Read one array of an archive, without reading the directory of all the others again."""
    with path.open("rb") as archive:
        start = seek_data(archive, part)
        if part.compress_type == zipfile.ZIP_STORED and raw.is_large(part.file_size):
            check_part(archive, part)
            return _read_in_place(path, start, header)

        check_limit("bytes to unpack into memory", part.file_size, path)
        if part.compress_type == zipfile.ZIP_DEFLATED:
            most = _MOST_DEFLATION * path.stat().st_size
            raw.check_size((part.file_size,), 1, most, path, f"{path}, shape {header.shape}")
        with zipfile.ZipExtFile(archive, "r", part) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
