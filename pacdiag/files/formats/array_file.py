"""``ArrayFile``: the arrays of a file by key, and the errors of reading one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from pacdiag._errors import InputError, MissingExtra
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.files.formats.column import Column
from pacdiag.predictions.arrays import as_strings


class Entry(NamedTuple):
    """An array that is yet to be read; ``read`` is None if it is pickled.

    A second name of an array is not listed, lest it count twice, but the user may ask for it.
    """

    shape: tuple[int, ...]
    read: Callable[[], Array] | None
    is_listed: bool = True


@dataclass(frozen=True, eq=False)
class ArrayFile(Mapping[str, Array]):
    """The arrays of a file by key, each read on request. A .npy file has the one key ``""``.

    Attributes
    ----------
    notes : tuple of Note
        What the reader inferred.
    part : str
        The name of the sheet, where a file holds several.
    is_ordered : bool
        Whether the keys are in the order in which the user saved them.
    warnings : tuple of Note
        What the reader knows to be wrong, or doubtful, about these predictions.
    """

    noun: ClassVar[str] = "array"

    path: Path
    entries: Mapping[str, Entry]
    notes: tuple[Note, ...] = ()
    part: str = ""
    is_ordered: bool = False
    warnings: tuple[Note, ...] = ()

    def __str__(self) -> str:
        return str(self.path)

    def __iter__(self) -> Iterator[str]:
        return (key for key, entry in self.entries.items() if entry.is_listed)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: object) -> bool:
        return key in self.entries

    def __getitem__(self, key: str) -> Array:
        if (read := self.entries[key].read) is None:
            raise self.pickled_error(key)
        with reading(self.path, self.place(key)):
            array = read()
            return as_strings(array) if array.dtype.kind == "S" else array

    def column(self, key: str) -> Column:
        """Return an array of ids or groups as a flat column."""
        return Column.of_array(np.asarray(self[key]).ravel())

    def matching(self, wanted: str) -> list[str]:
        """Return the keys that a name from the user stands for."""
        return [wanted] if wanted in self else []

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that the arrays come from."""
        return (self.path,)

    def as_saved(self, key: str) -> str:
        """Return the name that the user knows a key by, where a reader gave it another."""
        return key

    def require(self, wanted: Sequence[str]) -> list[str]:
        """Return the keys that the user named, after checking that each is there."""
        keys = []
        for name in wanted:
            if not (matches := self.matching(name)):
                held = "a .npy file has no keys" if "" in self else f"it has {some([*self], 20)}"
                raise InputError(
                    f"{self}: there is no {self.noun} {name!r}; {held}.",
                    code="no_such_key",
                    file=str(self.path),
                    key=name,
                )
            keys += matches
        return list(dict.fromkeys(keys))

    def shape(self, key: str) -> tuple[int, ...]:
        return self.entries[key].shape

    def is_pickled(self, key: str) -> bool:
        return self.entries[key].read is None

    def pickled_error(self, key: str) -> InputError:
        return InputError(
            f"{self.place(key)}: holds pickled Python objects, which are never loaded. "
            "Save a plain array of numbers or text.",
            code="pickled",
            file=str(self.path),
            key=key,
        )

    def place(self, key: str) -> str:
        """Name an array in a message."""
        return f"{self}, {self.noun} {key!r}" if key else str(self)


@contextmanager
def reading(path: Path, place: str | None = None) -> Iterator[None]:
    """Turn whatever reading a bad file raises into an InputError that names it, or ``place``."""
    file = str(path)
    place = place or file
    try:
        yield
    except (InputError, MissingExtra):
        raise
    except MemoryError:
        raise InputError(
            f"{place}: does not fit in memory. Save it as a .npy file.",
            code="out_of_memory",
            file=file,
        ) from None
    except Exception as error:  # no reader documents what it raises on damaged bytes
        if isinstance(error, OSError) and error.strerror:
            raise InputError(
                f"{place}: cannot be read ({error.strerror}).", code="unreadable_file", file=file
            ) from None
        raise InputError(
            f"{place}: the file is cut off or damaged ({error!s:.200}). Save or copy it again.",
            code="damaged_file",
            file=file,
        ) from None
