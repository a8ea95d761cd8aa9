"""Finding the files that folders and patterns stand for, and naming them."""

import filecmp
import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Kind
from pacdiag._words import some
from pacdiag.files.formats import lm_eval, usual_names
from pacdiag.files.formats.array_file import reading
from pacdiag.files.formats.registry import folder_tiers, is_named_suffix
from pacdiag.files.formats.suffixes import stem_of, suffix_of

_RICHEST_FIRST: tuple[Kind | None, ...] = ("logits", "probs", None)
_BY_PRODUCTS = (
    "history", "metrics", "log", "logs", "loss", "losses", "confusion_matrix", "embeddings",
    "features", "model", "best_model", "checkpoint", "optimizer", "scheduler", "state_dict",
)  # fmt: skip


def find_files(sources: Sequence[Any], notes: list[Note] | None = None) -> list[Path]:
    """Expand folders and patterns in natural order; explicit paths keep their own.

    What a folder holds and does not give is added to ``notes``.
    """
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
                "Arrays go straight to pacdiag.diagnose.",
                code="not_a_file",
            )
    return paths


def _expand(path: Path, notes: list[Note]) -> list[Path]:
    with reading(path):
        if path.is_dir():
            matches = _in_folder(path, notes)
            code = "empty_folder"
            problem = (
                f"this folder holds no file of predictions ({', '.join(folder_tiers())}). Give "
                f"other files by name, or by a pattern such as {str(path / '*.txt')!r}"
            )
        elif path.exists():
            return [path]
        else:
            matches = [Path(match) for match in glob.glob(str(path), recursive=True)]
            code = "no_such_file"
            problem = "no file matches" if re.search(r"[*?\[]", str(path)) else "no such file"
    if not matches:
        raise InputError(f"{path}: {problem}.", code=code, file=str(path))
    matches.sort(key=usual_names.natural)
    return [file for match in matches for file in _expand(match, notes)]


def _in_folder(folder: Path, notes: list[Note]) -> list[Path]:
    """Return a folder's files or, if it has none but labels, those of its subfolders."""
    tiers = folder_tiers()
    inside = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    readable = [path for path in inside if suffix_of(path) in tiers and path.is_file()]
    label_files = [path for path in readable if usual_names.is_label_file(stem_of(path))]
    candidates = [path for path in readable if not usual_names.is_label_file(stem_of(path))]
    if by_products := _by_products(candidates):
        names = tuple(path.name for path in candidates if path in by_products)
        sentence = f"Did not read {some(names)}, beside the predictions."
        notes.append(Note("skipped_by_products", sentence, file=names))
        candidates = [path for path in candidates if path not in by_products]
    if not candidates:
        # Some releases of lm-evaluation-harness end their logs in .json, which is not in a tier.
        if logs := [path for path in inside if lm_eval.is_log_name(path) and path.is_file()]:
            return logs + label_files
        subfolders = [path for path in inside if path.is_dir() and not path.is_symlink()]
        return label_files + [path for below in subfolders for path in _in_folder(below, notes)]

    tier = min(tiers[suffix_of(path)] for path in candidates)
    if names := tuple(path.name for path in candidates if tiers[suffix_of(path)] != tier):
        sentence = f"Did not read {some(names)}, of another format than the rest."
        notes.append(Note("skipped_formats", sentence, file=names))
    return [path for path in candidates if tiers[suffix_of(path)] == tier] + label_files


def _by_products(paths: Sequence[Path]) -> set[Path]:
    """Return the logs and checkpoints beside named predictions, and a model's poorer copies."""
    ranked = {}  # for each file of named predictions, whose they are and how rich
    for path in paths:
        model, _, word = usual_names.plain(stem_of(path)).rpartition("_")
        for rank, kind in enumerate(_RICHEST_FIRST):
            if word in usual_names.PREDICTIONS[kind]:
                ranked[path] = (model, usual_names.split_of(stem_of(path)), suffix_of(path)), rank
    if not ranked:
        return set()
    best: dict[object, int] = {}
    for owner, rank in ranked.values():
        best[owner] = min(rank, best.get(owner, rank))
    copies = {path for path, (owner, rank) in ranked.items() if rank > best[owner]}
    return copies | {path for path in paths if usual_names.plain(stem_of(path)) in _BY_PRODUCTS}


def label_files_beside(members: Sequence[Path]) -> list[Path]:
    """Find ``labels.npy`` and its like in the members' folders, unless of another split."""
    # Beside arrays, labels.txt tends to list the classes. Beside other .txt files, it is labels.
    suffixes = {*folder_tiers(), *filter(is_named_suffix, map(suffix_of, members))}
    member_paths = set(members)
    candidates = [
        path
        for folder in dict.fromkeys(path.parent for path in members)
        for path in sorted(folder.glob("*.*"))
        if suffix_of(path) in suffixes
        and usual_names.is_label(stem_of(path))
        and path not in member_paths
    ]
    splits = {usual_names.split_of(stem_of(path)) for path in members}
    if same_split := [path for path in candidates if usual_names.split_of(stem_of(path)) in splits]:
        return same_split
    implied_split = "test" if splits == {None} else None
    return [path for path in candidates if usual_names.split_of(stem_of(path)) == implied_split]


def have_same_bytes(first: Path, other: Path) -> bool:
    """Say whether two paths lead to one file, or to copies. It stops at the first difference."""
    return first.samefile(other) or filecmp.cmp(first, other, shallow=False)


def short_names(paths: Sequence[Path]) -> list[str]:
    """Name each file by its stem, or else by the parts of its path that tell it apart."""
    full = [Path(os.path.abspath(path)) for path in paths]
    n_distinct = len(set(full))
    names = [stem_of(path) for path in full]
    if len(set(names)) < n_distinct:
        names = usual_names.distinctive([(*path.parent.parts, stem_of(path)) for path in full])
    if len(set(names)) < n_distinct or not all(names):
        root = os.path.commonpath(full)
        names = [path.relative_to(root).as_posix() for path in full]

    times_seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        times_seen[name] += 1
        numbered.append(name if times_seen[name] == 1 else f"{name} #{times_seen[name]}")
    return numbered
