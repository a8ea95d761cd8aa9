"""Notes and warnings about an input, as data."""

from collections.abc import Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias

#: A fact is plain data, so that it can be stored as JSON.
Fact: TypeAlias = str | int | float | tuple[str, ...] | None


class Note(str):
    """A sentence for the user, with a code and the facts behind it for programs.

    It is a string, so the public ``notes`` and ``warnings`` print and compare as text. Code that
    acts on a note reads ``code`` and ``facts``, and never the sentence, which may be reworded.

    Every name that the sentence mentions should be a fact. When the scores of several files or
    batches are joined, notes are merged if they differ only in numbers and in the fact ``file``.

    Examples
    --------
    >>> note = Note("labels_column", "Took the labels from the column 'y'.", column="y")
    >>> note.code, note.facts["column"], note.startswith("Took")
    ('labels_column', 'y', True)
    """

    code: str
    facts: Mapping[str, Any]

    def __new__(cls, code: str, sentence: str, /, **facts: Fact) -> "Note":
        note = super().__new__(cls, sentence)
        vars(note).update(code=code, facts=MappingProxyType(facts))
        return note

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A note cannot be changed.")

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Note, self.code, str(self), **self.facts), ()


def with_code(notes: Iterable[str], code: str) -> list[Note]:
    """Return the notes that have this code."""
    return [note for note in notes if isinstance(note, Note) and note.code == code]
