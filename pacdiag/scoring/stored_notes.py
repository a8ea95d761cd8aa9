"""The codes and facts of a table's notes, as the header of saved scores holds them."""

import re
from collections.abc import Iterable
from typing import Any

from pacdiag._notes import Note


def to_plain(notes: Iterable[str]) -> dict[str, Any]:
    """Map each note's sentence to its code and facts."""
    return {
        str(note): {"code": note.code, "facts": dict(note.facts)}
        for note in notes
        if isinstance(note, Note)
    }


def from_plain(sentence: str, stored: dict[str, Any]) -> Note:
    """Rebuild one note from the result of `to_plain`."""
    if sentence not in stored:
        return _written_by_first_release(sentence)
    facts = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in stored[sentence]["facts"].items()
    }
    return Note(stored[sentence]["code"], sentence, **facts)


def _written_by_first_release(sentence: str) -> Note:
    """Recover the facts from a file of pacdiag 0.1, which stored the sentences alone.

    The patterns are that release's wording, so they stay as they are when a note is reworded.
    """
    drift = r"Renormalised probabilities whose sums were up to (\d[\d.]*(?:e-\d+)?) from 1\."
    if match := re.fullmatch(drift, sentence):
        return Note("renormalised", sentence, drift=float(match[1]))
    if match := re.fullmatch(r"Left out ([\d,]+) of [\d,]+ rows?, whose label is (.*)\.", sentence):
        ignored = int(match[1].replace(",", ""))
        return Note("ignored_rows", sentence, ignored=ignored, label=match[2])
    if sentence.startswith("Took each token of "):
        return Note("tokens_as_examples", sentence)
    if sentence.startswith("ArviZ's log-likelihoods"):
        return Note("arviz_in_sample", sentence)
    # Any other note is known by its sentence without the digits, except those in a quoted name.
    outline = re.sub(r"('[^'/\\]*')|\d[\d,]*", lambda match: match[1] or "0", sentence)
    return Note("text", sentence, text=outline)
