"""The files and DataFrames given to ``load``, opened, named and joined."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._words import some
from pacdiag.files.align import join, split_long
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.grids import NO_HEADER
from pacdiag.files.formats.paths import (
    SUFFIXES,
    find_files,
    format_of,
    is_table,
    short_names,
    stem_of,
)
from pacdiag.files.formats.table_formats import from_frame, is_frame, read_tables
from pacdiag.files.formats.tables import Table
from pacdiag.files.roles.columns import submitted
from pacdiag.predictions.arrays import as_array, check_pandas_order


@dataclass(frozen=True)
class Opened:
    """Files whose rows are in one order: of the members, by name, of labels and of groups.

    ``unmoved`` are the tables whose rows stayed as they were saved.
    """

    members: list[tuple[str, ArrayFile]]
    labels: list[ArrayFile]
    groups: list[ArrayFile]
    unmoved: list[Table]
    doubts: list[str]

    def __iter__(self) -> Iterator[ArrayFile]:
        return iter([*(file for _, file in self.members), *self.labels, *self.groups])


def is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) or is_frame(value)


def open_all(
    given: Sequence[Any],
    labels: Any,
    groups: Any,
    labels_keys: Sequence[str],
    id_key: str | None,
    member_key: str | None,
    notes: list[str],
) -> Opened:
    label_files = _open(labels, "labels") if is_file(labels) else []
    group_path = isinstance(groups, os.PathLike) or (
        isinstance(groups, str) and os.path.isfile(os.path.expanduser(groups))
    )
    group_files = _open(groups, "groups") if group_path or is_frame(groups) else []

    named = list(_flatten(given, None, notes))
    frames = [own for _, own in named if is_frame(own)]
    for what, own in ("the labels", labels), ("the groups", groups):
        if not is_frame(own):  # a Series is read by position
            check_pandas_order(frames[:1], own, what)
    caught = [own for name, own in named if name is None and _holds_only_labels(own, label_files)]
    aside = [*caught, *(file.path for file in group_files)]
    named = [(n, own) for n, own in named if n or not any(_same(own, path) for path in aside)]
    if not named:
        raise InputError("There is no file of predictions to read: the input is empty.")
    members = list(_open_members(named, member_key, notes))

    files = [file for _, file in members]
    if not is_file(labels):
        if not caught and labels is None and not any(_brings_labels(f, labels_keys) for f in files):
            caught = _label_files_beside([own for _, own in named if isinstance(own, Path)])
        if caught and labels is None:
            paths = tuple(str(path) for path in caught)
            notes.append(Note("labels_file", f"Took the labels from {some(paths, 3)}.", file=paths))
        label_files = _open(caught, "labels")

    doubts: list[str] = []
    saved = _settle_headers([*files, *label_files, *group_files], labels, doubts)
    every, joined = join(saved, len(files), id_key, notes)
    by_position = [str(file) for i, file in enumerate(every) if i not in joined]
    if labels is not None and not is_file(labels):
        by_position.append("labels=")
    if groups is not None and not is_file(groups):
        by_position.append("groups=")
    if joined and by_position:
        raise InputError(
            f"The members list their ids in different orders, and {by_position[0]} has no ids, so "
            "its rows cannot be matched. Give it the id column too."
        )
    notes += [note for file in every for note in file.notes]
    end = len(files) + len(label_files)
    names = [name for name, _ in members]
    return Opened(
        members=list(zip(names, every, strict=False)),
        labels=every[len(files) : end],
        groups=every[end:],
        unmoved=[a for a, b in zip(saved, every, strict=True) if a is b and isinstance(a, Table)],
        doubts=doubts,
    )


def _settle_headers(files: list[ArrayFile], labels: Any, doubts: list[str]) -> list[ArrayFile]:
    """Tell pandas' header ``0`` above whole numbers from an example, by the other lengths."""
    unsure = {i: f for i, f in enumerate(files) if isinstance(f, Table) and _starts_with_0(f)}
    if not unsure:
        return files
    sure = [file for i, file in enumerate(files) if i not in unsure]
    lengths = {size for file in sure for key in file for size in file.shape(key)}
    if labels is not None and not is_file(labels):
        lengths.update(as_array(labels, "labels").shape)
    lengths = lengths or {min(table.n_rows for table in unsure.values())}

    settled = list(files)
    for i, table in unsure.items():
        if table.n_rows not in lengths and table.n_rows - 1 in lengths:
            settled[i] = table.take(np.arange(1, table.n_rows))
            settled[i].notes.remove(NO_HEADER)
            doubts.append(
                f"{table} has one row more than the rest, so its first, 0, was taken for the "
                "header that pandas writes. If it is an example, the rows do not match. Name the "
                "column to settle this."
            )
    if not sure and (labels is None or is_file(labels)) and not doubts:
        doubts.append(
            "Every file starts with 0, which was taken for an example. If it is the header that "
            "pandas writes, name the columns."
        )
    return settled


def _starts_with_0(table: Table) -> bool:
    """Say whether a first row that was taken for an example only numbers the columns."""
    first = [column[0].item() for column in table.columns.values()]
    are_whole = all(column.dtype.kind == "i" for column in table.columns.values())
    return NO_HEADER in table.notes and are_whole and first == list(range(len(first)))


def _flatten(given: Any, name: str | None, notes: list[str]) -> Iterator[tuple[str | None, Any]]:
    """Yield each path or DataFrame, with the name that a dict gave it."""
    if is_frame(given):
        yield name, given
    elif isinstance(given, Mapping):
        for key, item in given.items():
            yield from _flatten(item, str(key), notes)
    elif isinstance(given, list | tuple):
        for item in given:
            yield from _flatten(item, name, notes)
    else:
        yield from ((name, path) for path in find_files([given], notes))


def _open_file(source: Any, title: str) -> Mapping[str, ArrayFile]:
    if is_frame(source):
        return {"": from_frame(source, Path(title))}
    return read_tables(source) if is_table(source) else {"": ArrayFile(source)}


def _open(source: Any, what: str) -> list[ArrayFile]:
    found = [source] if is_frame(source) else find_files([source])
    return [file for own in found for file in _open_file(own, f"{what}=").values()]


def _open_members(
    named: Sequence[tuple[str | None, Any]], member_key: str | None, notes: list[str]
) -> Iterator[tuple[str, ArrayFile]]:
    short = iter(short_names([own for name, own in named if not name and not is_frame(own)]))
    for m, (given, source) in enumerate(named):
        name = given or (str(m) if is_frame(source) else next(short))
        is_npy = not is_frame(source) and format_of(source) == ".npy"
        if len(named) > 1 and is_npy and not given and not usual_names.may_be_member(source.stem):
            raise InputError(
                f"{source}: its name says that it holds no predictions. Leave it out, or rename "
                "it. Regression scales go with their means: numpy.savez(file, means=..., "
                "scales=...)."
            )
        for sheet, file in _open_file(source, f"DataFrame {name}").items():
            parts = split_long(file, member_key, notes) if isinstance(file, Table) else {"": file}
            for member, part in parts.items():
                steps = (name, sheet, member) if len(named) > 1 else (sheet, member)
                yield "/".join(filter(None, steps)) or name, part


def _same(source: Any, path: Path) -> bool:
    return isinstance(source, Path) and path.exists() and source.samefile(path)


def _holds_only_labels(source: Any, given: Sequence[ArrayFile]) -> bool:
    """Say whether a path, which a pattern may have caught with the members, holds only labels."""
    if not isinstance(source, Path):
        return False
    if any(_same(source, file.path) and not _may_predict(file) for file in given):
        return True
    return format_of(source) != ".npz" and usual_names.is_label_file(stem_of(source))


def _may_predict(file: ArrayFile) -> bool:
    """A member's file may be named as the source of the labels, if it holds those too."""
    rest = [
        key
        for key in file
        if usual_names.may_be_member(key) and not usual_names.is_bookkeeping(key)
    ]
    if isinstance(file, Table):
        return any(file.columns[key].dtype.kind == "f" for key in rest) and _has_labels(file, ())
    return len(file) > 1 and bool(rest)


def _is_text_of(path: Path, members: Sequence[Path]) -> bool:
    """Beside arrays, ``labels.txt`` tends to list the classes; beside text, it is the labels."""
    return is_table(path) and format_of(path) in map(format_of, members)


def _has_labels(file: ArrayFile, labels_keys: Sequence[str]) -> bool:
    if labels_keys:
        return any(map(file.matching, labels_keys))
    return any(
        usual_names.plain(key) in usual_names.LABELS or usual_names.is_posterior(key)
        for key in file
    )


def _brings_labels(member: ArrayFile, labels_keys: Sequence[str]) -> bool:
    return _has_labels(member, labels_keys) and not (
        isinstance(member, Table) and submitted(member)
    )


def _label_files_beside(members: Sequence[Path]) -> list[Path]:
    """Find ``labels.npy`` and its like in the members' folders, if not of another split."""
    splits = {usual_names.split_of(stem_of(path)) for path in members}
    found = [
        path
        for folder in dict.fromkeys(path.parent for path in members)
        for path in sorted(folder.glob("*.*"))
        if (format_of(path) in SUFFIXES or _is_text_of(path, members))
        and usual_names.plain(stem_of(path)) in usual_names.LABELS
        and path not in members
    ]
    own = [path for path in found if usual_names.split_of(stem_of(path)) in splits]
    fallback = "test" if splits == {None} else None
    return own or [path for path in found if usual_names.split_of(stem_of(path)) == fallback]
