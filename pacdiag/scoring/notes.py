"""Notes on a table, and what they become when tables are joined."""

import re
from collections.abc import Sequence

#: Rows of probabilities are always renormalised; from this distance to 1 on, a note says so.
_NOTED_DRIFT = 1e-4
_DRIFT = "Renormalised probabilities whose sums were up to {} from 1."
#: A number, or a quoted name, in which digits are not numbers.
_NUMBER = re.compile(r"('[^']*')|\d(?:[\d,]*\d)?(?:\.\d+)?(?:e[-+]\d+)?")


def drift_notes(drift: float) -> tuple[str, ...]:
    return (_DRIFT.format(f"{drift:.2g}"),) if drift > _NOTED_DRIFT else ()


def joined_notes(parts: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Keep one of each set of notes that differ only in their numbers."""
    alike: dict[str, list[str]] = {}
    for notes in parts:
        for note in notes:
            alike.setdefault(_NUMBER.sub(lambda match: match[1] or "{}", note), []).append(note)
    return tuple(_summary(pattern, notes) for pattern, notes in alike.items())


def _summary(pattern: str, notes: Sequence[str]) -> str:
    if pattern == _DRIFT.replace("1.", "{}."):
        return max(notes, key=lambda note: float(note.split()[-3]))
    if len(notes) == 1 or "{}" not in pattern:
        return notes[0]
    # A count in one part's note must not pass for that of the whole.
    return f"In the first of {len(notes):,} parts with such a note: {notes[0]}"
