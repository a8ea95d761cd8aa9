"""Finding and reading .npy and .npz files. Nothing is ever unpickled."""

import glob
import math
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array

SUFFIXES = (".npy", ".npz")
#: Smaller files are read whole, so that many members do not hold as many files open.
_MAP_FROM_BYTES = 1 << 24
_DAMAGE = (
    ValueError, EOFError, SyntaxError, TypeError, RuntimeError, NotImplementedError,
    zipfile.BadZipFile, zlib.error, tokenize.TokenError,
)  # fmt: skip


def find_files(sources: Sequence[Any]) -> list[Path]:
    """Expand folders and patterns in natural order; explicit paths keep their own."""
    paths: list[Path] = []
    for source in sources:
        if isinstance(source, Iterator):  # such as Path.glob, whose order is arbitrary
            paths += sorted(find_files(list(source)), key=_natural)
        elif isinstance(source, list | tuple):
            paths += find_files(source)
        elif isinstance(source, str | os.PathLike):
            paths += _expand(Path(os.path.expanduser(source)))
        else:
            raise InputError(
                f"load takes paths or patterns; got {type(source).__name__}. "
                "Arrays go straight to pacdiag.diagnose."
            )
    return paths


def _expand(path: Path) -> list[Path]:
    with _reading(path):
        if path.is_dir():
            found = [p for p in path.iterdir() if p.suffix.lower() in SUFFIXES]
            found = [p for p in found if not p.name.startswith(".")]
            problem = "this folder holds no .npy or .npz file"
        elif path.exists():
            return [path]
        else:
            found = [Path(p) for p in glob.glob(str(path), recursive=True)]
            problem = "no file matches" if re.search(r"[*?\[]", str(path)) else "no such file"
    if not found:
        raise InputError(f"{path}: {problem}.")
    return [file for match in sorted(found, key=_natural) for file in _expand(match)]


def _natural(path: Path) -> list[Any]:
    """Sort model_2 before model_10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def short_names(paths: Sequence[Path]) -> list[str]:
    """Name each file by its stem, or else by the parts of its path that tell it apart."""
    full = [Path(os.path.abspath(path)) for path in paths]
    distinct = len(set(full))
    names = [path.stem for path in full]
    if len(set(names)) < distinct:
        parts = [(*path.parent.parts, path.stem) for path in full]
        shared = set.intersection(*map(set, parts))
        names = ["/".join(part for part in own if part not in shared) for own in parts]
    if len(set(names)) < distinct or not all(names):
        root = os.path.commonpath(full)
        names = [path.relative_to(root).as_posix() for path in full]
    return [
        f"{name} #{names[:i].count(name) + 1}" if name in names[:i] else name
        for i, name in enumerate(names)
    ]


class ArrayFile(Mapping[str, Array]):
    """The arrays of a file by key, each read on request. A .npy file has the one key ``""``."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.read: set[str] = set()  # the keys asked for so far
        with _reading(path), path.open("rb") as stream:
            magic = stream.read(6)
            if magic == np.lib.format.MAGIC_PREFIX:
                self._entries = {"": ""}
            elif magic.startswith(b"PK"):
                with zipfile.ZipFile(stream) as archive:
                    names = archive.namelist()
                self._entries = {name[:-4]: name for name in names if name.endswith(".npy")}
            elif path.suffix.lower() in SUFFIXES and len(magic) < 6:
                raise InputError(f"{path}: the file is empty or cut off. Save or copy it again.")
            else:
                self._entries = {}
        if not self._entries:
            raise InputError(
                f"{path}: found no NumPy array in this file. Save the predictions with "
                "numpy.save or numpy.savez."
            )

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> Array:
        self.read.add(key)
        with self._open(key) as (stream, size):
            shape, dtype = _header(stream)
            if dtype.hasobject:
                raise InputError(
                    f"{self.place(key)}: holds pickled Python objects, which are never loaded. "
                    "Save a plain array of numbers or text."
                )
            promised, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
            if promised > held:
                raise InputError(
                    f"{self.place(key)}: the file is cut off. An array of shape {shape} needs "
                    f"{promised:,} bytes, and {held:,} are there. Save or copy it again."
                )
            if not self._entries[key] and promised >= _MAP_FROM_BYTES:
                return np.asarray(np.load(self.path, mmap_mode="r", allow_pickle=False))
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)

    def shape(self, key: str) -> tuple[int, ...]:
        with self._open(key) as (stream, _):
            return _header(stream)[0]

    def is_pickled(self, key: str) -> bool:
        with self._open(key) as (stream, _):
            return _header(stream)[1].hasobject

    def place(self, key: str) -> str:
        """Name an array in a message."""
        return f"{self.path}, array {key!r}" if key else str(self.path)

    @contextmanager
    def _open(self, key: str) -> Iterator[tuple[IO[bytes], int]]:
        entry = self._entries[key]
        with _reading(self.place(key)), self.path.open("rb") as stream:
            if not entry:
                yield stream, self.path.stat().st_size
            else:
                with zipfile.ZipFile(stream) as archive, archive.open(entry) as inner:
                    yield inner, archive.getinfo(entry).file_size


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    )
    shape, _, dtype = read(stream)
    return shape, dtype


@contextmanager
def _reading(place: object) -> Iterator[None]:
    """Turn whatever reading a bad file raises into an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{place}: cannot be read ({error.strerror or error}).") from None
    except _DAMAGE as error:
        raise InputError(
            f"{place}: the file is cut off or damaged ({error}). Save or copy it again."
        ) from None
