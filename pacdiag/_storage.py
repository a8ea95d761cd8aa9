"""Writing files so that a failure never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from pacdiag._errors import InputError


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
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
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
