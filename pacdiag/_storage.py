"""Writing files so that a failure never leaves half of one."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from pacdiag._errors import InputError

#: How much of a file's name goes into that of its temporary file, whose length is limited too.
_MOST_NAME = 40


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be used as a folder ({error.strerror}).",
            code="unusable_folder",
            file=str(folder),
        ) from None


@contextmanager
def written_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream whose contents replace the file only once all are on the disk."""
    make_folder(path.parent)
    temporary = path.with_name(f".{path.name[:_MOST_NAME]}.{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}).",
            code="unwritable_file",
            file=str(path),
        ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def remove_partial_files(folder: Path, names: Iterable[str]) -> None:
    """Delete what a killed `written_atomically` left of these files. Nobody may be writing them."""
    # Earlier releases put no name in that of a temporary file.
    starts = ["", *(re.escape(f".{name[:_MOST_NAME]}") for name in names)]
    pattern = rf"({'|'.join(starts)})\.[0-9a-f]{{32}}\.partial"
    for path in folder.glob(".*.partial"):
        if re.fullmatch(pattern, path.name):
            path.unlink(missing_ok=True)
