"""Notes on a table, and what they become when tables are joined."""

import re
from collections.abc import Iterable, Sequence

from pacdiag.predictions.rows import ignored_note

#: Rows of probabilities are always renormalised; from this distance to 1 on, a note says so.
_NOTED_DRIFT = 1e-4
_DRIFT = re.compile(r"Renormalised probabilities whose sums were up to (\S+) from 1\.")
_IGNORED = re.compile(r"Left out ([\d,]+) of [\d,]+ rows?, whose label is (.*)\.")
_SEQUENCES = re.compile(r"(?<=^Took each token of )[\d,]+ sequences?")
#: Digits, except in a quoted name that is not a path.
_DIGITS = re.compile(r"('[^'/\\]*')|\d[\d,]*")


def drift_notes(drift: float) -> tuple[str, ...]:
    note = f"Renormalised probabilities whose sums were up to {drift:.2g} from 1."
    return (note,) if drift > _NOTED_DRIFT else ()


def joined_notes(notes: Iterable[str], n_examples: int) -> tuple[str, ...]:
    """Make one note of each set that differs only in its numbers."""
    alike: dict[str, list[str]] = {}
    for note in notes:
        if ignored := _IGNORED.fullmatch(note):
            key = ignored[2]
        elif _DRIFT.fullmatch(note):
            key = _DRIFT.pattern
        else:
            note = _SEQUENCES.sub("the sequences", note)
            key = _DIGITS.sub(lambda match: match[1] or "0", note)
        alike.setdefault(key, []).append(note)
    return tuple(_summary(own, n_examples) for own in alike.values())


def _summary(notes: Sequence[str], n_examples: int) -> str:
    if drifts := [float(match[1]) for match in map(_DRIFT.fullmatch, notes) if match]:
        return notes[drifts.index(max(drifts))]
    if matches := [match for match in map(_IGNORED.fullmatch, notes) if match]:
        ignored = sum(int(match[1].replace(",", "")) for match in matches)
        return ignored_note(ignored, ignored + n_examples, matches[0][2])
    if len(set(notes)) == 1:
        return notes[0]
    return f"In the first of {len(notes):,} parts with such a note: {notes[0]}"
