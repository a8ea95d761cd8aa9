"""Numbers and names as they appear in messages and reports."""

import math
import unicodedata
from collections.abc import Sequence


def count(n: int, noun: str) -> str:
    """``count(1200, "class")`` is ``"1,200 classes"``."""
    ending = "" if n == 1 else "es" if noun.endswith("s") else "s"
    return f"{n:,} {noun}{ending}"


def some(items: Sequence[object], most: int = 5) -> str:
    """List the first few items, quoted."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def number(value: float | None) -> str:
    """Four decimals, or scientific notation where those would hide the value."""
    if value is None:
        return "undefined"
    if value == 0:
        return "0.0000"
    if not math.isfinite(value) or 1e-3 <= abs(value) < 1e6:
        return f"{value:.4f}"
    return f"{value:.2e}"


def printable(text: str) -> str:
    """Escape what a terminal would obey: control codes, line breaks, direction overrides."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(
        c.encode("unicode_escape").decode() if unicodedata.category(c) in hidden else c
        for c in text
    )
