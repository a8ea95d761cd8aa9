"""Paragraphs and tables in plain text."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from pacdiag._words import printable

WIDTH = 90
INDENT = "   "


def paragraph(*sentences: str, bullet: str = "") -> list[str]:
    """Wrap sentences, skipping empty ones. Whatever a user named stays inert text."""
    return textwrap.wrap(
        printable(" ".join(sentence for sentence in sentences if sentence)),
        WIDTH,
        initial_indent=INDENT + bullet,
        subsequent_indent=INDENT + " " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Lay out columns, each aligned left or right by its ``<`` or ``>`` in ``align``."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = []
        for cell, width, side in zip(row, widths, align, strict=True):
            gap = " " * (width - _width(cell))
            padded.append(cell + gap if side == "<" else gap + cell)
        lines.append((INDENT + "  ".join(padded)).rstrip())
    return lines


def _width(text: str) -> int:
    """Count terminal columns: accents take none, and East Asian letters two."""
    letters = [c for c in text if not unicodedata.combining(c)]
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in letters)


def join_sections(sections: Iterable[Iterable[str]]) -> str:
    """Join sections of lines with blank lines between them, leaving out the empty ones."""
    texts = ("\n".join(lines) for lines in sections)
    return "\n\n".join(text for text in texts if text)


def bullets(title: str, items: Sequence[str]) -> Iterator[str]:
    """Yield a titled list, or nothing if there are no items."""
    if items:
        yield title
    for item in items:
        yield from paragraph(item, bullet="- ")
