"""The list of file formats. A new format is one reader and one entry in `FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NoReturn

from pacdiag._errors import InputError
from pacdiag.files.formats import (
    cmdstan,
    delimited,
    hdf5,
    json_records,
    netcdf,
    numpy_files,
    parquet,
    safetensors_files,
    spreadsheet,
    torch_files,
)
from pacdiag.files.formats.array_file import ArrayFile, reading
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.suffixes import suffix_of

_START_BYTES = 4096


class Tier(IntEnum):
    """A folder gives only the first tier that it has, which keeps logs and checkpoints out."""

    NUMPY = 1
    TABLES = 2
    HDF5 = 3
    TENSORS = 4


@dataclass(frozen=True)
class Format:
    """How to recognise and read one format.

    Attributes
    ----------
    read : callable
        ``read(path, options)`` returns what the file holds: one `ArrayFile` or `Table`, or one
        per sheet.
    suffixes : tuple of str
        The suffixes of the files to take from a folder.
    named_suffixes : tuple of str
        Suffixes that other files often have too, so they are read only by name or pattern.
    recognises : callable, optional
        ``recognises(path, first_bytes)`` says whether a file is of this format. Without it, the
        suffix decides.
    """

    read: Callable[[Path, FileOptions], Sequence[ArrayFile]]
    tier: Tier
    suffixes: tuple[str, ...] = ()
    named_suffixes: tuple[str, ...] = ()
    recognises: Callable[[Path, bytes], bool] | None = None

    def claims(self, path: Path, start: bytes) -> bool:
        if self.recognises is not None:
            return self.recognises(path, start)
        return suffix_of(path) in (*self.suffixes, *self.named_suffixes)


#: The first format that claims a file reads it, so a special case goes before the general one.
FORMATS = (
    Format(cmdstan.read, Tier.TABLES, recognises=cmdstan.is_cmdstan),
    Format(delimited.read, Tier.TABLES, (".csv", ".tsv"), (".txt", ".tab", ".dat")),
    Format(parquet.read, Tier.TABLES, (".parquet", ".pq")),
    Format(json_records.read, Tier.TABLES, (".jsonl", ".ndjson"), (".json",)),
    Format(spreadsheet.read, Tier.TABLES, (".xlsx",)),
    Format(numpy_files.read_npy, Tier.NUMPY, (".npy",), recognises=numpy_files.is_npy),
    Format(torch_files.read, Tier.TENSORS, (".pt", ".pth")),  # a zip archive, as .npz is
    Format(safetensors_files.read, Tier.TENSORS, (".safetensors",)),
    Format(numpy_files.read_npz, Tier.NUMPY, (".npz",), recognises=numpy_files.is_npz),
    Format(netcdf.read, Tier.HDF5, (".nc",), recognises=netcdf.is_netcdf),
    Format(hdf5.read, Tier.HDF5, (".h5", ".hdf5"), recognises=hdf5.is_hdf5),
)


def folder_tiers() -> dict[str, Tier]:
    """Return the tier of each suffix that is taken from a folder, the preferred ones first."""
    by_tier = sorted(FORMATS, key=lambda format_: format_.tier)
    return {suffix: format_.tier for format_ in by_tier for suffix in format_.suffixes}


def is_named_suffix(suffix: str) -> bool:
    return any(suffix in format_.named_suffixes for format_ in FORMATS)


def is_text_suffix(suffix: str) -> bool:
    """Say whether such files have an encoding."""
    return suffix in (".csv", ".tsv", ".jsonl", ".ndjson") or is_named_suffix(suffix)


def open_file(path: Path, options: FileOptions | None = None) -> Sequence[ArrayFile]:
    """Return a file's arrays or its table; for a workbook, one table per sheet.

    Tables are read whole, and arrays only listed. Any fault in the file raises `InputError`.
    """
    with reading(path):
        start = _first_bytes(path)
        claiming = next((format_ for format_ in FORMATS if format_.claims(path, start)), None)
        if claiming is None:
            _refuse(path, start)
        files = claiming.read(path, options or FileOptions())
    if not files or not all(files):
        raise _holds_nothing(path)
    return files


def open_arrays(path: Path) -> ArrayFile:
    """Open a file that must hold arrays, and not a table."""
    file = open_file(path)[0]
    if file.noun != ArrayFile.noun:
        raise _holds_nothing(path)
    return file


def _first_bytes(path: Path) -> bytes:
    if path.is_fifo():  # what is read from a pipe would be lost to the reader
        return b""
    with path.open("rb") as stream:
        return stream.read(_START_BYTES)


def _refuse(path: Path, start: bytes) -> NoReturn:
    if start.startswith(b"\x80") or suffix_of(path) in (".pkl", ".pickle", ".joblib"):
        raise InputError(
            f"{path}: holds pickled Python objects, which are never loaded. Save the predictions "
            "with numpy.savez.",
            code="pickled",
            file=str(path),
        )
    if len(start) < 6:
        raise InputError(
            f"{path}: the file is empty or cut off. Save or copy it again.",
            code="damaged_file",
            file=str(path),
        )
    raise _holds_nothing(path)


def _holds_nothing(path: Path) -> InputError:
    return InputError(
        f"{path}: found no NumPy array or table in this file. Save the predictions with "
        f"numpy.savez, or as one of {', '.join(folder_tiers())}.",
        code="unknown_format",
        file=str(path),
    )
