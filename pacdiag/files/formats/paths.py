"""Finding and naming files."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError
from pacdiag._types import Kind
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_formats import reading

_TABLES = (".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx")
#: A folder's members are of the first of these that it has: logs and checkpoints lie beside them.
_TIERS = ((".npy", ".npz"), _TABLES, (".h5", ".hdf5", ".nc"), (".pt", ".pth", ".safetensors"))
_RICHEST_FIRST: tuple[Kind | None, ...] = ("logits", "probs", None)
_BY_PRODUCTS = (
    "history", "metrics", "log", "logs", "loss", "losses", "confusion_matrix", "embeddings",
    "features", "model", "best_model", "checkpoint", "optimizer", "scheduler", "state_dict",
)  # fmt: skip
SUFFIXES = tuple(suffix for tier in _TIERS for suffix in tier)


def format_of(path: Path) -> str:
    """Return the suffix, looking through ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def is_table(path: Path) -> bool:
    return format_of(path) in (*_TABLES, ".json", ".txt", ".tab", ".dat")


def find_files(sources: Sequence[Any], notes: list[str] | None = None) -> list[Path]:
    """Expand folders and patterns in natural order; explicit paths keep their own."""
    paths: list[Path] = []
    for source in sources:
        if isinstance(source, Iterator):  # such as Path.glob, whose order is arbitrary
            paths += sorted(find_files(list(source), notes), key=usual_names.natural)
        elif isinstance(source, list | tuple):
            paths += find_files(source, notes)
        elif isinstance(source, str | os.PathLike):
            paths += _expand(Path(os.path.expanduser(source)), [] if notes is None else notes)
        else:
            raise InputError(
                f"load takes paths, patterns or DataFrames; got {type(source).__name__}. "
                "Arrays go straight to pacdiag.diagnose."
            )
    return paths


def _expand(path: Path, notes: list[str]) -> list[Path]:
    with reading(path):
        if path.is_dir():
            found = _in_folder(path, notes)
            problem = f"this folder holds no file of predictions ({', '.join(SUFFIXES)})"
        elif path.exists():
            return [path]
        else:
            found = [Path(p) for p in glob.glob(str(path), recursive=True)]
            problem = "no file matches" if re.search(r"[*?\[]", str(path)) else "no such file"
    if not found:
        raise InputError(f"{path}: {problem}.")
    return [
        file for match in sorted(found, key=usual_names.natural) for file in _expand(match, notes)
    ]


def _in_folder(folder: Path, notes: list[str]) -> list[Path]:
    """Return a folder's files or, if it has none but labels, those of its subfolders."""
    inside = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    known = [path for path in inside if format_of(path) in SUFFIXES and path.is_file()]
    labels = [path for path in known if usual_names.is_label_file(stem_of(path))]
    rest = [path for path in known if path not in labels]
    if extras := _by_products(rest):
        notes.append(f"Did not read {some([p.name for p in extras])}, beside the predictions.")
        rest = [path for path in rest if path not in extras]
    for tier in _TIERS:
        if found := [path for path in rest if format_of(path) in tier]:
            if others := [path.name for path in rest if format_of(path) not in tier]:
                notes.append(f"Did not read {some(others)}, of another format than the rest.")
            return found + labels
    below = [path for path in inside if path.is_dir() and not path.is_symlink()]
    return labels + [path for subfolder in below for path in _in_folder(subfolder, notes)]


def _by_products(paths: Sequence[Path]) -> list[Path]:
    """Return the logs and checkpoints beside named predictions, and a model's second copies."""
    ranks = {}
    for path in paths:
        model, _, word = usual_names.plain(stem_of(path)).rpartition("_")
        for rank, kind in enumerate(_RICHEST_FIRST):
            if word in usual_names.PREDICTIONS[kind]:
                ranks[path] = (model, usual_names.split_of(stem_of(path)), format_of(path)), rank
    best: dict[object, int] = {}
    for whose, rank in ranks.values():
        best[whose] = min(rank, best.get(whose, rank))
    copies = {path for path, (whose, rank) in ranks.items() if rank > best[whose]}
    return [
        p for p in paths if p in copies or (ranks and usual_names.plain(stem_of(p)) in _BY_PRODUCTS)
    ]


def short_names(paths: Sequence[Path]) -> list[str]:
    """Name each file by its stem, or else by the parts of its path that tell it apart."""
    full = [Path(os.path.abspath(path)) for path in paths]
    distinct = len(set(full))
    names = [stem_of(path) for path in full]
    if len(set(names)) < distinct:
        names = usual_names.distinctive([(*path.parent.parts, stem_of(path)) for path in full])
    if len(set(names)) < distinct or not all(names):
        root = os.path.commonpath(full)
        names = [path.relative_to(root).as_posix() for path in full]
    return [
        f"{name} #{names[:i].count(name) + 1}" if name in names[:i] else name
        for i, name in enumerate(names)
    ]
