"""Files of safetensors. Large tensors are memory-mapped."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError, needing_extra
from pacdiag._types import Array
from pacdiag.files.formats import raw
from pacdiag.files.formats.array_file import ArrayFile, Entry
from pacdiag.files.formats.options import FileOptions
from pacdiag.predictions.lazy import from_bfloat16

_DTYPES = {
    "BOOL": "?", "BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8",
    "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8",
    "U8": "u1", "U16": "<u2", "U32": "<u4", "U64": "<u8",
}  # fmt: skip


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    with needing_extra("safetensors"):
        import safetensors

    # The library checks the header. It can neither map a tensor nor give NumPy a bfloat16.
    with safetensors.safe_open(path, "numpy"), path.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
    header.pop("__metadata__", None)
    entries = {
        key: Entry(tuple(tensor["shape"]), partial(_read_tensor, path, start, tensor))
        for key, tensor in header.items()
    }
    return [ArrayFile(path, entries)]


def _read_tensor(path: Path, start: int, tensor: Mapping[str, Any]) -> Array:
    if (dtype := _DTYPES.get(tensor["dtype"])) is None:
        raise InputError(
            f"{path}: cannot read {tensor['dtype']}. Save 16 bits or more.",
            code="unsupported_storage",
            file=str(path),
        )
    array = raw.read_array(path, start + tensor["data_offsets"][0], tuple(tensor["shape"]), dtype)
    return from_bfloat16(array) if tensor["dtype"] == "BF16" else array
