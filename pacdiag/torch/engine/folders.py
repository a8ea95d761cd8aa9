"""A run's folder: its lock, and what in it may be replaced."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from pacdiag._errors import InputError
from pacdiag._storage import make_folder, remove_partial_files, written_atomically
from pacdiag.torch.engine import checkpoints
from pacdiag.torch.engine.distributed import World

#: The system frees the lock when its process ends, so the file that stays behind blocks nobody.
LOCK_NAME = ".pacdiag.lock"


class RunFolder(os.PathLike[str]):
    """A folder that one run holds at a time. The first process looks at it, and answers for all.

    Parameters
    ----------
    request : str, optional
        Identifies a call with ``overwrite``, and is stored in its checkpoints. When that call is
        repeated, it continues its own incomplete run, or it would start again for ever.
    results : mapping, optional
        The files that the caller makes from the finished run. Each name has a function that says
        whether pacdiag wrote the file at a path.
    """

    def __init__(
        self,
        path: Path,
        world: World,
        request: str | None = None,
        results: Mapping[str, Callable[[Path], bool]] | None = None,
    ) -> None:
        self.path, self._world, self.request = path, world, request
        self._results = dict(results or {})
        self._write_error: OSError | None = None
        self._has_saved = False

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def held(self) -> Iterator["RunFolder"]:
        """Make and lock the folder. If another run holds it, raise `InputError` without waiting."""
        with ExitStack() as stack:
            self._on_first(lambda: self._take(stack))
            yield self

    def _take(self, stack: ExitStack) -> None:
        make_folder(self.path)
        try:
            stack.enter_context(filelock.FileLock(self.path / LOCK_NAME, timeout=0))
            remove_partial_files(self.path, [checkpoints.NAME, *self._results])
            with tempfile.TemporaryFile(dir=self.path, buffering=0) as trial:
                trial.write(b"A full disk can still make an empty file.")
        except filelock.Timeout:
            raise InputError(
                f"{self}: another run is using this folder. Wait for it, or use another folder.",
                code="folder_in_use",
                file=str(self),
            ) from None
        except OSError as error:  # no fault yet, since a finished run is only read
            self._write_error = error

    def check_writable(self) -> None:
        """Raise `InputError` if the folder takes no files, or saving would replace a stranger's."""
        self._on_first(self._check_writable)

    def _check_writable(self) -> None:
        if self._write_error is not None:
            reason = self._write_error.strerror or self._write_error
            raise InputError(
                f"{self}: cannot be written ({reason}). Use another folder.",
                code="unwritable_folder",
                file=str(self),
            )
        self.check_files_are_ours()

    def check_files_are_ours(self) -> None:
        """Raise `InputError` if the run would replace a file that pacdiag did not write."""
        for name, is_ours in {**self._results, checkpoints.NAME: checkpoints.is_ours}.items():
            path = self.path / name
            if os.path.lexists(path) and not (path.is_file() and is_ours(path)):
                raise InputError(
                    f"{path}: the run would replace this file, which is not from a pacdiag run. "
                    "Move it, or use another folder.",
                    code="foreign_file",
                    file=str(path),
                )

    def has(self, name: str) -> bool:
        return bool(self._on_first(lambda: b"yes" if (self.path / name).exists() else b""))

    def has_results(self) -> bool:
        return all(map(self.has, self._results))

    def read(self) -> dict[str, Any] | None:
        """Return the checkpoint's state, or None if there is no checkpoint."""
        data = self._on_first(lambda: checkpoints.contents(self.path))
        return checkpoints.parse(data, self.path) if data else None

    def save(self, state: Mapping[str, Any]) -> None:
        """Replace the checkpoint. The first time, an earlier run's results go with it."""
        if self._world.rank != 0:
            return
        data = checkpoints.serialised({**state, "request": self.request})
        if not self._has_saved:
            self.check_files_are_ours()
        with written_atomically(self.path / checkpoints.NAME) as stream:
            stream.write(data)
            # The results must be gone before the new checkpoint appears, or they would pass for
            # its own. They go only now that it has fitted on the disk.
            if not self._has_saved:
                stream.flush()
                for name in reversed(self._results):
                    (self.path / name).unlink(missing_ok=True)
        self._has_saved = True

    def _on_first(self, work: Callable[[], bytes | None]) -> bytes:
        """Return in all processes what ``work`` returns in the first, or raise what it raises."""
        if self._world.size == 1:
            return work() or b""
        answer, refusal = b"", b""
        if self._world.rank == 0:
            try:
                answer = work() or b""
            except InputError as error:
                refusal = json.dumps([str(error), error.code, error.facts]).encode()
        if refusal := self._world.from_first(refusal):
            message, code, facts = json.loads(refusal)
            raise InputError(message, code=code, **facts)
        return self._world.from_first(answer)
