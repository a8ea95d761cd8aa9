"""Parquet files."""

from pathlib import Path

from pacdiag._errors import needing_extra
from pacdiag.files.formats.frames import from_frame
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.table import Table
from pacdiag.predictions.limits import check_limit


def read(path: Path, options: FileOptions) -> list[Table]:
    with needing_extra("tables"):
        from pyarrow import parquet

    with path.open("rb") as stream:
        file = parquet.ParquetFile(stream, page_checksum_verification=True)
        n_cells = file.metadata.num_rows * file.metadata.num_columns
        check_limit("bytes to unpack into memory", n_cells, path)
        return [from_frame(file.read(), path, options)]
