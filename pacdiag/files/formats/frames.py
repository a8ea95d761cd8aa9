"""DataFrames of pandas and Polars."""

from pathlib import Path
from typing import Any

import numpy as np

from pacdiag.files.formats.objects import from_objects
from pacdiag.files.formats.table import Table


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "dtypes")


def from_frame(frame: Any, path: Path) -> Table:
    """Return a frame's columns, followed by the levels of its index. ``path`` names it."""
    if not hasattr(frame, "iloc"):
        named = [(str(name), frame[name]) for name in frame.columns]
    else:
        named = [
            (" ".join(map(str, name)) if isinstance(name, tuple) else str(name), column)
            for name, column in frame.items()
        ]
        for level, name in enumerate(frame.index.names):
            if name is None or name not in frame.columns:
                unnamed = f"__index_level_{level}__"
                named.append((str(name or unnamed), frame.index.get_level_values(level)))
    return from_objects([(name, np.asarray(column)) for name, column in named], path)
