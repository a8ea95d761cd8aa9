"""``ArrayFile``: an open file's arrays, and which of them have been used."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.files.formats.array_formats import entries, reading
from pacdiag.files.formats.paths import SUFFIXES


class ArrayFile(Mapping[str, Array]):
    """The arrays of a file by key, each read on request. A .npy file has the one key ``""``."""

    noun = "array"

    def __init__(self, path: Path) -> None:
        self.path, self.title = path, str(path)
        self.used: set[str] = set()  # the keys asked for so far
        with reading(path):
            self._entries = entries(path)
        self.notes = [entry.note for entry in self._entries.values() if entry.note]
        if not self._entries:
            raise InputError(
                f"{path}: found no NumPy array or table in this file. Save the predictions with "
                f"numpy.savez, or as one of {', '.join(SUFFIXES)}."
            )

    def __str__(self) -> str:
        return self.title

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> Array:
        self.used.add(key)
        if (read := self._entries[key].read) is None:
            raise InputError(
                f"{self.place(key)}: holds pickled Python objects, which are never loaded. "
                "Save a plain array of numbers or text."
            )
        with reading(self.place(key)):
            return read()

    def unused(self) -> list[str]:
        return [key for key in self if key not in self.used]

    def matching(self, wanted: str) -> list[str]:
        """Return the keys that a name from the user stands for."""
        return [wanted] if wanted in self else []

    def require(self, wanted: Sequence[str]) -> list[str]:
        """Return the keys that the user named, after checking that each is there."""
        found = []
        for name in wanted:
            if not (own := self.matching(name)):
                held = "a .npy file has no keys" if "" in self else f"it has {some([*self], 20)}"
                raise InputError(f"{self}: there is no {self.noun} {name!r}; {held}.")
            found += own
        return list(dict.fromkeys(found))

    def shape(self, key: str) -> tuple[int, ...]:
        return self._entries[key].shape

    def is_pickled(self, key: str) -> bool:
        return self._entries[key].read is None

    def place(self, key: str) -> str:
        """Name an array in a message."""
        return f"{self}, {self.noun} {key!r}" if key else str(self)
