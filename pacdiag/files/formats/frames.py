"""DataFrames of pandas and Polars, and Arrow's tables."""

from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._types import Array
from pacdiag.files.formats.objects import Field, from_objects
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.table import Table
from pacdiag.predictions.arrays import as_string
from pacdiag.predictions.named_axes import collected, is_arrow, is_polars


def is_frame(value: object) -> bool:
    if is_polars(value) or is_arrow(value):  # a lazy frame warns when asked for its columns
        return True
    return hasattr(value, "columns") and hasattr(value, "dtypes")


def plain_frame(frame: Any) -> Any:
    """Return an eager frame of pandas or Polars."""
    # Floats, which pandas would use for integers with gaps, merge long ids.
    return frame.to_pandas(integer_object_nulls=True) if is_arrow(frame) else collected(frame)


def from_frame(frame: Any, path: Path, options: FileOptions) -> Table:
    """Return a frame's columns, followed by the levels of its index. ``path`` names it."""
    frame = plain_frame(frame)
    if hasattr(frame, "iloc"):
        fields = _pandas_fields(frame)
    else:
        fields = [(str(name), _polars_cells(frame[name])) for name in frame.columns]
    return from_objects(fields, path, options=options)


def _pandas_fields(frame: Any) -> list[Field]:
    named = [
        (" ".join(map(as_string, name if isinstance(name, tuple) else [name])), column)
        for name, column in frame.items()
    ]
    for level, name in enumerate(frame.index.names):
        if name is None or name not in frame.columns:
            unnamed = f"__index_level_{level}__"
            named.append((str(name or unnamed), frame.index.get_level_values(level)))
    return [(name, _pandas_cells(column)) for name, column in named]


def _pandas_cells(column: Any) -> Array:
    has_integers_with_gaps = column.dtype.kind in "iu" and column.hasnans
    return np.asarray(column.astype(object) if has_integers_with_gaps else column)


def _polars_cells(column: Any) -> Array | list[Any]:
    """Return Python objects where NumPy would lose a struct's names or an integer's digits."""
    cells = np.asarray(column)
    if cells.ndim == 1 and not column.null_count():
        return cells
    return list(column.to_list())
