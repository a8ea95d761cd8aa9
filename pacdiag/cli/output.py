"""What the commands print and write. Results go to stdout, and everything else to stderr."""

import errno
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TextIO

from pacdiag._errors import InputError
from pacdiag._words import printable


class StdoutFailed(OSError):
    """The results could not be printed. A command writes its files before it prints."""


def show(result: object) -> None:
    """Print a result and flush it, or raise `StdoutFailed`."""
    if sys.stdout is None:  # as after `>&-`
        raise StdoutFailed(errno.EBADF, "it is closed")
    try:
        print(result, flush=True)
    except OSError as error:
        _discard(sys.stdout)
        raise StdoutFailed(error.errno, error.strerror) from None


def say(message: str) -> None:
    """Write one line to stderr."""
    print(f"pacdiag: {printable(message)}", file=sys.stderr, flush=True)


class _Unfailing:
    """A stream that drops what it cannot write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            _discard(self._stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def unfailing_stderr() -> Iterator[None]:
    """Let a command go on if nobody can hear its progress, notes and errors."""
    # After `2>&-` the stream is None, for which print would write among the results.
    with open(os.devnull, "w") as nowhere, redirect_stderr(_Unfailing(sys.stderr or nowhere)):
        yield


def _discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere, or Python would fail again when it flushes at exit."""
    with open(os.devnull, "wb") as nowhere, suppress(io.UnsupportedOperation):
        os.dup2(nowhere.fileno(), stream.fileno())


def check_not_input(page: Path, inputs: Iterable[Path]) -> None:
    """Refuse a page that would replace one of the inputs, under any of its names."""
    for path in inputs:
        if os.path.exists(page) and page.samefile(path):
            raise InputError(
                f"--html {page} would replace the input {path}. Give the page another name.",
                code="output_is_input",
                option="html",
                file=str(path),
            )
