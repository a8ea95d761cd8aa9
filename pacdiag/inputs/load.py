"""``load``: files become one pool of members with one set of labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from pacdiag._errors import InputError, check_choice
from pacdiag._types import KINDS, Array, Kind
from pacdiag._words import count, some
from pacdiag.inputs import keys
from pacdiag.inputs.arrays import as_array, split_members
from pacdiag.inputs.files import ArrayFile, find_files, short_names
from pacdiag.inputs.inference import check_not_binary_stack, infer_kind, is_stacked
from pacdiag.inputs.labels import read_labels
from pacdiag.inputs.predictions import Predictions, assemble, split_scales, with_out_of_bag

_KIND_WORDS = {"probs": "probabilities", "means": "regression means", "votes": "hard votes"}


@dataclass(frozen=True)
class _Source:
    """One array of predictions: a member, or a stack of them."""

    file: ArrayFile
    key: str
    name: str

    def beside(self, usual: Sequence[str], option: str = "Keep only one.") -> str | None:
        """Return the key of an array that goes with this one."""
        return keys.find(self.file, usual, option, keys.split_of(self.key))

    @property
    def split(self) -> str | None:
        return keys.split_of(self.key) or keys.split_of(self.file.path.stem)


@dataclass(frozen=True)
class _Member:
    name: str
    kind: Kind
    values: Array
    scales: Array | None
    evidence: str | None


def load(
    *files: Any,
    labels: Any = None,
    kind: str | None = None,
    classes: Any = None,
    member_axis: int | None = None,
    key: str | Sequence[str] | None = None,
    labels_key: str | None = None,
) -> Predictions:
    """Read saved predictions from .npy and .npz files.

    A file holds one member or a stack of them. Whatever is not given is inferred where only one
    reading fits, and listed in the result's ``notes``; anything ambiguous is refused.

    Parameters
    ----------
    *files : path, folder or pattern, or lists of them
        Patterns and folders are read in natural order (``run2`` before ``run10``).
    labels : path or array, optional
        By default, the labels inside the .npz files, or else a file such as ``labels.npy``
        among or beside them. All copies must agree.
    kind : {"logits", "probs", "log_likelihoods", "means", "votes"}, optional
        What the numbers are, in every file. Without it, logits and probabilities may be mixed.
    classes : int or list, optional
        The number of classes, or their names in column order.
    member_axis : int, optional
        Says that every array is a stack, with the members along this axis.
    key, labels_key : str, optional
        The arrays to take from .npz files whose names are not usual ones. ``key`` may be a list.

    Returns
    -------
    Predictions

    Examples
    --------
    >>> import pacdiag
    >>> from importlib.resources import files
    >>> pacdiag.load(files("pacdiag.demo") / "independent.npz")
    <Predictions: logits of 'seed 0', 'seed 1', 'seed 2', 'seed 3' on 5,000 examples>
    """
    if kind is not None:
        check_choice("kind", kind, KINDS)
    given_kind = cast("Kind | None", kind)
    paths, label_paths = _sort_out(find_files(files), labels)
    chosen = [key] if isinstance(key, str) else list(key or ())

    notes: list[str] = []
    sources = []
    for path, name in zip(paths, short_names(paths), strict=True):
        file = ArrayFile(path)
        found = keys.prediction_keys(file, given_kind, chosen, labels_key)
        if len(found) == 1:
            sources.append(_Source(file, found[0], name))
        else:
            prefix = f"{name}/" if len(paths) > 1 else ""
            sources += [_Source(file, each, prefix + each) for each in found]
            notes.append(f"Took the arrays {some(found)} of {path.name} as members.")

    doubts = list(_split_doubts(sources))
    copies = list(_label_copies(sources, labels, label_paths, labels_key, notes))
    misaligned = "Are the rows in a different order for each member?"
    agreed = _agreed(copies, "labels", misaligned)
    _agreed([c for c in _copies(sources, keys.IDS) if c[1].size > 1], "ids", misaligned)
    if len(copies) > 1:
        notes.append(f"The {len(copies)} copies of the labels agree.")
    if classes is None:
        classes = _agreed(
            list(_copies(sources, keys.CLASSES[::-1])), "class names", "Reorder the columns."
        )

    alone = len(sources) == 1
    members = [m for s in sources for m in _members(s, given_kind, agreed, member_axis, alone)]
    if len(members) == 1 and classes is None and member_axis is None:
        check_not_binary_stack(members[0].values, agreed, sources[0].file.place(sources[0].key))
    masks = [mask for source in sources for mask in _masks(source, member_axis)]
    if unread := [k for s in sources for k in s.file if k not in s.file.read]:
        notes.append(f"Did not use the arrays {some(list(dict.fromkeys(unread)))}.")
    without = [m.name for m in members if m.scales is None]
    if 0 < len(without) < len(members):
        raise InputError(f"Some members have scales, but not {some(without)}. Give all or none.")
    predictions = assemble(
        [m.name for m in members],
        [m.kind for m in members],
        [m.values for m in members],
        agreed,
        [m.scales for m in members if m.scales is not None] or None,
        classes,
        [*_kind_notes(members), *notes],
        doubts,
    )
    return with_out_of_bag(predictions, masks) if masks else predictions


def _is_label_file(path: Path) -> bool:
    return keys.names_labels(path.stem) and path.suffix.lower() == ".npy"


def _sort_out(paths: list[Path], labels: Any) -> tuple[list[Path], list[Path]]:
    """Separate the label files from the members' files, since a pattern may catch both."""
    if isinstance(labels, str | os.PathLike):
        label_paths = find_files([labels])
    else:
        label_paths = [path for path in paths if _is_label_file(path)]
    members = [
        path
        for path in paths
        if not _is_label_file(path)
        and not (path.suffix.lower() == ".npy" and any(map(path.samefile, label_paths)))
    ]
    if not members:
        raise InputError("There is no file of predictions to read: the input is empty.")
    for path in members if len(members) > 1 else ():
        if path.suffix.lower() == ".npy" and not keys.is_member(path.stem):
            raise InputError(
                f"{path}: its name says that it holds no predictions. Leave it out, or rename it. "
                "Regression scales go with their means: numpy.savez(file, means=..., scales=...)."
            )
    return members, label_paths


def _split_doubts(sources: Sequence[_Source]) -> Iterator[str]:
    splits = {source.split for source in sources if source.split}
    if len(splits) > 1:
        raise InputError(
            f"The names say that these predictions are for different examples "
            f"({some(sorted(splits))}). Give those of one held-out set."
        )
    if splits & {"train", "training"}:
        yield (
            "The names say that these are training examples. If the members were trained on them, "
            "neither the verdict nor the guarantees hold."
        )


def _label_copies(
    sources: Sequence[_Source], labels: Any, paths: list[Path], key: str | None, notes: list[str]
) -> Iterator[tuple[str, Array]]:
    """Yield every copy of the labels, with its place."""
    option = "Choose the labels with labels_key= (--labels-key)."
    arrays: dict[tuple[Path, str], ArrayFile] = {}
    for source in sources:
        if key is None:
            found = source.beside(keys.LABELS, option)
        else:
            found = key if key in source.file else None
        if found:
            arrays[source.file.path, found] = source.file

    if labels is not None and not isinstance(labels, str | os.PathLike):
        yield "labels=", read_labels(labels)
    elif not arrays and not paths:
        if key is not None:
            keys.require(sources[0].file, key)
        paths = _label_files_beside(sources)
    if paths and labels is None:
        notes.append(f"Took the labels from {some([str(path) for path in paths], 3)}.")
    for path in paths:
        file = ArrayFile(path)
        if len(file) == 1:
            found = next(iter(file))
        else:
            found = keys.require(
                file, key or keys.find(file, keys.LABELS, option, None) or "labels"
            )
        arrays[path, found] = file
    for (_, found), file in arrays.items():
        yield file.place(found), read_labels(file[found], f"{file.place(found)} (the labels)")


def _label_files_beside(sources: Sequence[_Source]) -> list[Path]:
    """Find ``labels.npy`` and its like in the members' folders, if not of another split."""
    splits = {source.split for source in sources}
    folders = dict.fromkeys(source.file.path.parent for source in sources)
    found = [path for folder in folders for path in sorted(folder.glob("*.npy"))]
    found = [path for path in found if keys.plain(path.stem) in keys.LABELS]
    own = [path for path in found if keys.split_of(path.stem) in splits]
    fallback = "test" if splits == {None} else None
    return own or [path for path in found if keys.split_of(path.stem) == fallback]


def _holds(file: ArrayFile, key: str) -> bool:
    """Say whether an optional array is there and can be read; pandas pickles its text."""
    return key in file and not file.is_pickled(key)


def _copies(sources: Sequence[_Source], usual: Sequence[str]) -> Iterator[tuple[str, Array]]:
    for source in sources:
        if found := next((key for key in usual if _holds(source.file, key)), None):
            place = source.file.place(found)
            yield place, as_array(source.file[found], place)


def _agreed(copies: Sequence[tuple[str, Array]], what: str, hint: str) -> Array | None:
    """Return the first copy, after checking that the others equal it."""
    if not copies:
        return None
    first_place, first = copies[0]
    for place, copy in copies[1:]:
        start = f"The {what} in {place} differ from those in {first_place}"
        if copy.shape != first.shape:
            raise InputError(f"{start}: there are {copy.size:,} against {first.size:,}.")
        a, b = np.atleast_1d(copy, first)
        if "U" in (a.dtype.kind, b.dtype.kind):
            a, b = a.astype(str), b.astype(str)
        elif a.dtype.kind == b.dtype.kind == "f":  # one may have been saved in lower precision
            coarse = min(a.dtype, b.dtype, key=lambda dtype: dtype.itemsize)
            a, b = a.astype(coarse), b.astype(coarse)
        differ = (a != b) & ((a == a) | (b == b))  # NaN is refused later, by name
        if differ.any():
            row = int(differ.argmax())
            raise InputError(
                f"{start} in {differ.sum():,} of {count(len(a), 'row')}, first in row {row} "
                f"({a[row].item()!r} against {b[row].item()!r}). {hint}"
            )
    return first


def _members(
    source: _Source, kind: Kind | None, labels: Array | None, member_axis: int | None, alone: bool
) -> Iterator[_Member]:
    place = source.file.place(source.key)
    array = as_array(source.file[source.key], place)
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{place}: holds no predictions; it is empty, with shape {array.shape}.")
    scales_key = source.beside(keys.SCALES)
    kind = kind or keys.kind_of(source.key or source.file.path.stem)
    n = None if labels is None else len(labels)

    names, arrays = [source.name], [array]
    stacked = member_axis is not None or is_stacked(array, kind, n, alone, place)
    if stacked:
        arrays = split_members(array, place, member_axis or 0, text=True)[1]
        names = _stack_names(source, len(arrays), alone)
    for m, (name, values) in enumerate(zip(names, arrays, strict=True)):
        where = f"{place}, member {name!r}" if stacked else place
        own, evidence = (kind, None) if kind else infer_kind(values, labels, where)
        if own == "means" and labels is not None and np.array_equal(values, labels):
            raise InputError(
                f"{where}: it equals the labels, so it is no prediction. Leave it out."
            )
        if m == 0:
            scales: Sequence[Array] = ()
            if scales_key and own == "means":
                block = source.file[scales_key]
                scales = (
                    split_scales(block, names, arrays, member_axis or 0) if stacked else [block]
                )
        yield _Member(name, own, values, scales[m] if scales else None, evidence)


def _masks(source: _Source, member_axis: int | None) -> list[Array]:
    if not (key := source.beside(keys.OUT_OF_BAG)):
        return []
    masks = source.file[key]
    return [masks] if masks.ndim < 2 else list(masks.T if member_axis else masks)


def _stack_names(source: _Source, size: int, alone: bool) -> list[str]:
    names = [str(m) for m in range(size)]
    for key in keys.NAMES:
        if _holds(source.file, key) and source.file.shape(key) == (size,):
            stored = as_array(source.file[key], source.file.place(key))
            names = [str(name) for name in stored.tolist()]
            break
    return names if alone else [f"{source.name}/{name}" for name in names]


def _kind_notes(members: Sequence[_Member]) -> list[str]:
    groups: dict[tuple[Kind, str], list[str]] = {}
    for member in members:
        if member.evidence:
            groups.setdefault((member.kind, member.evidence), []).append(member.name)
    return [
        f"Read {'all members' if len(names) == len(members) else some(names)} as "
        f"{_KIND_WORDS.get(kind, kind)}, since {evidence}."
        for (kind, evidence), names in groups.items()
    ]
