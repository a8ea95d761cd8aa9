"""HDF5 files. Large arrays are memory-mapped, or read in slices where they are chunked."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag.files.formats import raw, usual_names
from pacdiag.files.formats.array_file import ArrayFile, Entry, reading
from pacdiag.files.formats.hdf5_links import Link, links_of, resolve
from pacdiag.files.formats.options import FileOptions
from pacdiag.predictions.lazy import Index, lazy
from pacdiag.predictions.limits import check_limit


def is_hdf5(path: Path, start: bytes) -> bool:
    return start.startswith(b"\x89HDF") or path.suffix.lower() in (".h5", ".hdf5")


def open_hdf5(path: Path) -> Any:
    with needing_extra("hdf5"):
        import h5py

    return h5py.File(path, "r")


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    shapes = dataset_shapes(path)
    if any(key.endswith(("block0_values", "_i_table/index/indices")) for key in shapes):
        raise InputError(
            f"{path}: this is a pandas store. Save the table as Parquet or CSV.",
            code="unsupported_storage",
            file=str(path),
        )
    entries = {
        key: Entry(shape, partial(_read_dataset, path, key)) for key, shape in shapes.items()
    }
    notes = []
    with open_hdf5(path) as file:
        for key, link in links_of(file):
            if not link.fault:
                _add_second_name(entries, key, link.target, file)
                continue
            # It is refused once it is needed. A name that says nothing is needed only if asked for.
            is_listed = usual_names.is_prediction(key) or usual_names.is_label(key) or not shapes
            entries[key] = Entry((1,), partial(refuse_link, path, key, link), is_listed)
            sentence = f"Did not follow the link {key!r} of {path.name}, which {link.fault}."
            notes.append(Note("broken_link", sentence, key=key, file=str(path)))
    return [ArrayFile(path, entries, tuple(notes))]


def _add_second_name(entries: dict[str, Entry], key: str, target: Any, file: Any) -> None:
    """List each dataset under one name: a link's, if only that says what the dataset is."""
    own_key = target.name.lstrip("/")
    if not hasattr(target, "shape"):
        below = [old for old in entries if old.startswith(f"{own_key}/")]
        entries |= {
            key + old[len(own_key) :]: entries[old]._replace(is_listed=False) for old in below
        }
        return
    if own_key not in entries:  # a second hard link, under whose name the dataset was opened
        own_key = next((old for old in entries if resolve(file, old).target == target), "")
    if own := entries.get(own_key):
        says_more = (
            own.is_listed and usual_names.is_usual(key) and not usual_names.is_usual(own_key)
        )
        entries[key] = own._replace(is_listed=says_more)
        entries[own_key] = own._replace(is_listed=own.is_listed and not says_more)


def refuse_link(path: Path, key: str, link: Link) -> NoReturn:
    raise InputError(
        f"{path}: the link {key!r} {link.fault}, and is not followed. Give the file that holds "
        "the array, with labels= (--labels) if it is the labels, or choose other arrays with key= "
        "(--key) and labels_key= (--labels-key).",
        code="broken_link",
        file=str(path),
        key=key,
    )


def dataset_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """List the datasets of all groups. No link out of the file is followed."""
    shapes: dict[str, tuple[int, ...]] = {}

    def visit(key: str, item: Any) -> None:
        check_limit("arrays", len(shapes), path)
        if getattr(item, "shape", None) is not None:
            shapes[key] = item.shape

    with open_hdf5(path) as file:
        file.visititems(visit)
    return shapes


def check_stored(dataset: Any, path: Path) -> None:
    """Refuse a dataset whose values are not all in this file: HDF5 would fill in the rest."""
    place = _place(dataset, path)
    if dataset.external or dataset.is_virtual:
        raise InputError(
            f"{place}: its values lie in other files. Give those files instead.",
            code="unsupported_storage",
            file=str(path),
        )
    if dataset.chunks is None:
        held = dataset.id.get_storage_size()
        raw.check_size(dataset.shape, dataset.dtype.itemsize, held, path, place)
        return
    check_limit("bytes in one array", dataset.nbytes, place)
    sides = zip(dataset.shape, dataset.chunks, strict=True)
    if dataset.id.get_num_chunks() < math.prod(-(-side // chunk) for side, chunk in sides):
        raise InputError(
            f"{place}: parts of it were never written. Save it again.",
            code="damaged_file",
            file=str(path),
        )


def sliced(stored: Any, path: Path, place: str) -> Array:
    """Return an array that reads from a dataset only the slices that are asked for."""
    return lazy(stored.shape, stored.dtype, partial(_read_slice, stored, path, place))


def _read_slice(stored: Any, path: Path, place: str, index: Index) -> Array:
    with reading(path, place):
        return np.asarray(stored[index])


def _read_dataset(path: Path, key: str) -> Array:
    dataset = open_hdf5(path)[key]  # the file stays open for as long as the dataset is in use
    check_stored(dataset, path)
    if dataset.dtype.kind in "OS":
        return np.array(dataset.asstr("utf-8", "backslashreplace")[()], dtype=str)
    if not raw.is_large(dataset.nbytes):
        return np.asarray(dataset[()])
    if (offset := dataset.id.get_offset()) is not None:
        return raw.read_array(path, offset, dataset.shape, dataset.dtype)
    return sliced(dataset, path, _place(dataset, path))


def _place(dataset: Any, path: Path) -> str:
    return f"{path}, array {dataset.name!r}"
