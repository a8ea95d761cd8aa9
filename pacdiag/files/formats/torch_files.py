"""Tensors that ``torch.save`` wrote. Nothing else is unpickled, and large files are mapped."""

import math
import pickle
import warnings
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag.files.formats import raw
from pacdiag.files.formats.array_file import ArrayFile, Entry
from pacdiag.files.formats.batches import Batches, flattened
from pacdiag.files.formats.options import FileOptions
from pacdiag.predictions.arrays import as_array
from pacdiag.predictions.lazy import from_bfloat16
from pacdiag.predictions.limits import check_limit


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    with needing_extra("torch"):
        import torch

    is_mapped = zipfile.is_zipfile(path) and raw.is_large(path.stat().st_size)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about pickle protocols
            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=is_mapped)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: is damaged, or holds pickled objects such as NumPy arrays, which are never "
            'loaded. Save tensors only, as in torch.save({"logits": a, "labels": y}, file).',
            code="pickled",
            file=str(path),
        ) from None

    entries: dict[str, Entry] = {}
    notes = []
    for key, value in flattened(saved, path):
        check_limit("arrays", len(entries), path)
        if isinstance(value, Batches):
            shape = value.shape
            check_limit("bytes to unpack into memory", math.prod(shape), path)
            n = len(value.parts)
            sentence = f"Joined the {n:,} tensors of {key or path.name!r} as batches."
            notes.append(Note("joined_batches", sentence, key=key, file=str(path), batches=n))
        else:
            shape = tuple((value if torch.is_tensor(value) else np.array(value, object)).shape)
            check_limit("bytes in one array", math.prod(shape), path)
        entries[key] = Entry(shape, partial(_to_array, value, path))
    return [ArrayFile(path, entries, tuple(notes), is_ordered=True)]


def _to_array(value: Any, path: Path) -> Array:
    import torch

    if isinstance(value, Batches):
        parts = [np.asarray(_to_array(part, path)) for part in value.parts]
        return np.concatenate(parts, value.axis)
    if getattr(value, "dtype", None) == torch.bfloat16:
        return from_bfloat16(value.detach().view(torch.int16).numpy().view(np.uint16))
    return as_array(value, str(path))
