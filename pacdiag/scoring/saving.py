"""The file of a saved `Scores`: an .npz archive of its columns, and a JSON header.

To store a new field of `Scores` that has a default, list it in ``_HEADER_FIELDS``, or in
``_COLUMNS`` as optional. Older files lack it and get the default, so the version stays.
"""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError, within
from pacdiag._storage import written_atomically
from pacdiag._types import Array
from pacdiag._versions import StoredFormat
from pacdiag.files.formats.registry import open_arrays
from pacdiag.predictions.values import ROUNDING
from pacdiag.predictions.weights import read_weights
from pacdiag.scoring import stored_notes

FORMAT = StoredFormat("table of scores")
_HEADER = "pacdiag_scores"
#: Under their plain names, `pacdiag.load` would take some columns for predictions.
_KEY = "pacdiag_{}_column"
_HEADER_FIELDS = ("kind", "n_examples", "n_classes", "class_names", "names", "notes", "warnings")
_LARGEST = float(np.finfo(np.float64).max)


class _Column(NamedTuple):
    axes: str  # m for members, n for examples
    dtypes: str  # NumPy's kinds
    low: float = -np.inf
    high: float = np.inf
    optional: bool = False  # whether a table of any kind may have it or lack it


_COLUMNS = {
    "weights": _Column("m", "f", 0, 1),
    "prior": _Column("m", "f", 0, 1),
    "labels": _Column("n", "i", 0),
    "groups": _Column("n", "biufU", optional=True),
    "out_of_bag": _Column("mn", "b", optional=True),
    "log_likelihoods": _Column("mn", "f", high=_LARGEST),
    "predicted": _Column("mn", "i", 0),
    "confidence": _Column("mn", "f", 0, 1 + ROUNDING),
    "entropy": _Column("mn", "f", 0, _LARGEST),
    "means": _Column("mn", "f", -_LARGEST, _LARGEST),
    "scales": _Column("mn", "f", 5e-324, _LARGEST),
    "mixture_predicted": _Column("n", "i", 0),
    "mixture_confidence": _Column("n", "f", 0, 1 + ROUNDING),
    "mixture_entropy": _Column("n", "f", 0, _LARGEST),
    "mixture_brier": _Column("n", "f", 0, 2 + ROUNDING),
}


def write(path: Path, fields: Mapping[str, Any]) -> None:
    """Write the fields of a `Scores`. The file is replaced only once all is written."""
    header = {"format_version": FORMAT.version, **{name: fields[name] for name in _HEADER_FIELDS}}
    arrays = {name: fields[name] for name in _COLUMNS if fields[name] is not None}
    header["columns"] = list(arrays)
    header["note_facts"] = stored_notes.to_plain([*fields["notes"], *fields["warnings"]])
    arrays = {_KEY.format(name): array for name, array in arrays.items()}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with written_atomically(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def holds_scores(path: Path) -> bool:
    """Say whether a file claims to be saved scores. Other readers will say why it is unreadable."""
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{_HEADER}.npy" in archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False


def read(path: Path) -> dict[str, Any]:
    """Return the validated fields of a `Scores`."""
    file = open_arrays(path)
    if _HEADER not in file:
        raise InputError(
            f"{path}: this file was not written by Scores.save. Read predictions with "
            "pacdiag.load.",
            code="not_saved_scores",
            file=str(path),
        )
    # Large arrays are mapped, which would tie the table to the file.
    arrays = {name: np.array(file[key]) for name in _COLUMNS if (key := _KEY.format(name)) in file}
    text = np.asarray(file[_HEADER]).tobytes()
    try:
        header = FORMAT.upgraded(_parsed(text))
        fields = _checked_header(header)
        # Damage to the archive's directory can make an optional column, such as groups, vanish.
        _require(
            header.get("columns") == list(arrays), "columns", "its columns are not those it lists"
        )
        expected = _expected_columns(fields["kind"], set(arrays))
        _require(set(arrays) == expected, "columns", "its columns do not fit")
        for name, array in arrays.items():
            fields[name] = _checked_column(name, array, fields)
        for name in ("weights", "prior"):
            fields[name] = read_weights(fields[name], fields["names"], name)
    except InputError as error:
        raise within(str(path), error, file=str(path)) from None
    return fields


def _require(holds: bool, field: str, fault: str) -> None:
    if not holds:
        raise InputError(
            f"The saved scores are damaged: {fault}. Score and save them again.",
            code="damaged_scores",
            field=field,
        )


def _parsed(text: bytes) -> dict[str, Any]:
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return header if isinstance(header, dict) else {}


def _checked_header(header: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: header[name] for name in _HEADER_FIELDS if name in header}
    for name in ("names", "notes", "warnings"):
        fields[name] = _checked_texts(name, fields.get(name))
    if fields.setdefault("class_names", None) is not None:
        fields["class_names"] = _checked_texts("class_names", fields["class_names"])
    try:
        for name in ("notes", "warnings"):
            facts = header.get("note_facts", {})
            fields[name] = tuple(stored_notes.from_plain(text, facts) for text in fields[name])
    except (AttributeError, KeyError, TypeError, ValueError):
        _require(False, "note_facts", "the facts of its notes cannot be read")

    kind, names, n = fields.get("kind"), fields["names"], fields.get("n_examples")
    is_kind = kind in ("class_scores", "log_likelihoods", "means", "votes")
    _require(is_kind, "kind", f"the kind is {kind!r:.40}")
    are_distinct = 0 < len(names) == len(set(names))
    _require(are_distinct, "names", "the members' names are missing or repeated")
    _require(type(n) is int and n > 0, "n_examples", f"n_examples is {n!r:.40}")
    size = fields.setdefault("n_classes", None)
    if size is not None or kind == "class_scores":
        _require(type(size) is int and 2 <= size < 2**63, "n_classes", f"n_classes is {size!r:.40}")
    return fields


def _checked_texts(name: str, texts: Any) -> tuple[str, ...]:
    is_texts = isinstance(texts, list) and all(isinstance(text, str) for text in texts)
    _require(is_texts, name, f"{name} is not a list of texts")
    return tuple(texts)


def _expected_columns(kind: str, stored: set[str]) -> set[str]:
    """Return the columns that `score` makes for this kind, given the optional ones stored."""
    columns = {"weights", "prior", *(name for name in stored if _COLUMNS[name].optional)}
    if kind == "log_likelihoods":
        return columns | {"log_likelihoods"}
    columns |= stored & {"labels"}
    if kind == "votes":
        columns.add("predicted")
    elif kind == "means":
        columns.add("means")
        columns |= stored & {"scales"}
        if {"labels", "scales"} <= stored:
            columns.add("log_likelihoods")
    else:
        for name in ("predicted", "confidence", "entropy"):
            columns |= {name, f"mixture_{name}"}
        if "labels" in stored:
            columns |= {"log_likelihoods", "mixture_brier"}
    return columns


def _checked_column(name: str, array: Array, fields: Mapping[str, Any]) -> Array:
    is_target = name == "labels" and fields["kind"] == "means"
    column = _COLUMNS["means"]._replace(axes="n") if is_target else _COLUMNS[name]
    if size := fields["n_classes"] or len(fields["class_names"] or ()):
        if column.dtypes == "i":
            column = column._replace(high=size - 1)
        elif name == "log_likelihoods":
            column = column._replace(high=0)
    lengths = {"m": len(fields["names"]), "n": fields["n_examples"]}
    shape = tuple(lengths[axis] for axis in column.axes)
    _require(array.shape == shape, name, f"{name} has shape {array.shape}, not {shape}")
    _require(array.dtype.kind in column.dtypes, name, f"{name} holds {array.dtype}")
    if column.dtypes == "f":
        array = array.astype(np.float64, copy=False)
    if array.dtype.kind != "U":
        low, high = array.min(), array.max()
        _require(
            column.low <= low <= high <= column.high, name, f"{name} runs from {low} to {high}"
        )
    return array
