"""Tensors that ``torch.save`` wrote. Nothing else is unpickled, and large files are mapped."""

import math
import pickle
import warnings
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag.files.formats import raw
from pacdiag.files.formats.array_file import ArrayFile, Entry
from pacdiag.files.formats.batches import Batches, flattened
from pacdiag.files.formats.checksums import check_part
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.tensors import are_singles, pair_keys
from pacdiag.predictions.arrays import as_array
from pacdiag.predictions.lazy import from_bfloat16
from pacdiag.predictions.limits import check_limit

_NEWEST_SAFE_PROTOCOL = 3


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    with needing_extra("torch"):
        import torch

    saved = _load(path)
    entries: dict[str, Entry] = {}
    notes = []
    for key, value in flattened(saved, path, options.lists):
        check_limit("arrays", len(entries), path)
        if isinstance(value, Batches):
            shape = value.shape
            check_limit("bytes to unpack into memory", math.prod(shape), path)
            n = len(value.parts)
            parts = "examples" if value.axis is None else "batches"
            sentence = f"Joined the {n:,} tensors of {key or path.name!r} as {parts}."
            notes.append(Note("joined_batches", sentence, key=key, file=str(path), batches=n))
        else:
            shape = tuple(value.shape) if torch.is_tensor(value) else _shape_of_list(value)
            check_limit("bytes in one array", math.prod(shape), path)
        entries[key] = Entry(shape, partial(_to_array, value, path))
    for position, name in pair_keys(saved):
        if name in entries:
            entries[position] = entries[name]._replace(is_listed=False)
        if name in entries and name.endswith("labels"):
            sentence = f"Took the item {position!r} of {path.name} for the labels of a pair."
            notes.append(Note("pair_of_tensors", sentence, key=position, file=str(path)))
    return [ArrayFile(path, entries, tuple(notes), is_ordered=True)]


def _load(path: Path) -> Any:
    import torch

    is_archive = zipfile.is_zipfile(path)
    if is_archive:
        with path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            for part in archive.infolist():
                if part.CRC:  # torch can be told to write none
                    check_part(stream, part)
    is_mapped = is_archive and raw.is_large(path.stat().st_size)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about pickle protocols
            return torch.load(path, map_location="cpu", weights_only=True, mmap=is_mapped)
    except pickle.UnpicklingError:
        protocol = _pickle_protocol(path, is_archive)
    if protocol > _NEWEST_SAFE_PROTOCOL:
        raise InputError(
            f"{path}: was saved with pickle protocol {protocol}, which torch cannot read without "
            "running code from the file. Save it again, without pickle_protocol=.",
            code="pickled",
            file=str(path),
            protocol=protocol,
        )
    raise InputError(
        f"{path}: is damaged, or holds pickled objects such as NumPy arrays, which are never "
        'loaded. Save tensors only, as in torch.save({"logits": a, "labels": y}, file).',
        code="pickled",
        file=str(path),
    )


def _pickle_protocol(path: Path, is_archive: bool) -> int:
    """Read the two bytes with which a pickle starts."""
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        if is_archive:
            archive = stack.enter_context(zipfile.ZipFile(stream))
            name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            stream = stack.enter_context(archive.open(name))
        start = stream.read(2)
    return start[-1] if start.startswith(pickle.PROTO) else 0


def _shape_of_list(value: Any) -> tuple[int, ...]:
    """NumPy would convert each single tensor, and fail on one that needs a gradient."""
    return (len(value),) if are_singles(value) else np.array(value, object).shape


def _to_array(value: Any, path: Path) -> Array:
    import torch

    if isinstance(value, Batches):
        parts = [np.asarray(_to_array(part, path)) for part in value.parts]
        return np.stack(parts) if value.axis is None else np.concatenate(parts, value.axis)
    if getattr(value, "dtype", None) == torch.bfloat16:
        return from_bfloat16(value.detach().view(torch.int16).numpy().view(np.uint16))
    return as_array(value, str(path))
