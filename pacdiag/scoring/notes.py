"""What the notes of several tables become when the tables are joined."""

from collections.abc import Hashable, Iterable, Sequence

from pacdiag._notes import Note
from pacdiag.predictions.rows import ignored_note, tokens_note
from pacdiag.predictions.unpredicted import unpredicted_note


def joined_notes(notes: Iterable[str], n_examples: int) -> tuple[Note, ...]:
    """Merge the notes that differ only in their numbers or their file.

    ``n_examples`` is the size of the joined table. Plain text is merged only with the same text.
    """
    alike: dict[Hashable, list[Note]] = {}
    for text in notes:
        note = text if isinstance(text, Note) else Note("text", text, text=text)
        alike.setdefault(_subject(note), []).append(note)
    # A note from a file that kept no codes may repeat one that has a code.
    return tuple(dict.fromkeys(_merged(group, n_examples) for group in alike.values()))


def _subject(note: Note) -> Hashable:
    """Return what a note is about: its code, and the names among its facts.

    A note that already counts parts is kept apart from notes that do not.
    """
    names = {
        (key, value)
        for key, value in note.facts.items()
        if key != "file" and not isinstance(value, int | float)
    }
    return note.code, frozenset(names), note.facts.get("times_merged", 0)


def _merged(notes: Sequence[Note], n_examples: int) -> Note:
    first = notes[0]
    if first.code == "renormalised":
        return max(notes, key=lambda note: note.facts["drift"])
    if first.code == "ignored_rows":
        ignored = sum(note.facts["ignored"] for note in notes)
        return ignored_note(ignored, ignored + n_examples, first.facts["label"])
    if first.code == "unpredicted_rows":
        return unpredicted_note(sum(note.facts["rows"] for note in notes), first.facts["value"])
    if first.code == "tokens_as_examples":
        return tokens_note(None)
    if len(set(notes)) == 1:
        return first
    sentence = f"In the first of {len(notes):,} parts with such a note: {first}"
    facts = {**first.facts, "times_merged": first.facts.get("times_merged", 0) + 1}
    return Note(first.code, sentence, **facts)
