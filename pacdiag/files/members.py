"""Members from the arrays of a file, or from the columns of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.paths import stem_of
from pacdiag.files.formats.tables import Table
from pacdiag.files.roles.columns import Wanted, column_order, polarity, spelled
from pacdiag.files.roles.inference import infer_kind, is_stacked
from pacdiag.files.roles.layouts import read_block
from pacdiag.files.roles.sources import Source
from pacdiag.predictions.arrays import as_array, as_member, split_members
from pacdiag.predictions.shapes import split_scales

_KIND_WORDS = {"probs": "probabilities", "means": "regression means", "votes": "hard votes"}


@dataclass(frozen=True)
class Member:
    name: str
    place: str
    kind: Kind
    values: Array
    scales: Array | None
    evidence: str | None
    classes: Sequence[Any] | None


def read_members(
    source: Source, wanted: Wanted, labels: Array | None, alone: bool, notes: list[str]
) -> Iterator[Member]:
    """``alone`` says that this source is all the input."""
    file, place = source.file, source.file.place(source.key)
    scales: Sequence[Array] = ()
    if isinstance(file, Table):
        block = read_block(file, wanted)
        notes.append(block.note)
        arrays, scales, classes = block.values, block.scales, block.class_names
        kind, parts = block.kind, block.member_names
    else:
        kind = wanted.kind or usual_names.kind_of(source.key or stem_of(file.path))
        axis = 0 if usual_names.is_posterior(source.key) else wanted.member_axis
        array = as_member(file[source.key], place)
        if array.ndim == 0 or array.size == 0:
            raise InputError(f"{place}: holds no predictions; it is empty, of shape {array.shape}.")
        arrays, parts, classes = [array], None, _stored(file, usual_names.CLASSES)
        if axis is not None or is_stacked(array, kind, labels, alone, place):
            arrays = split_members(array, place, axis or 0, text=True)[1]
            stored = _stored(file, usual_names.NAMES, len(arrays)) or range(len(arrays))
            parts = [str(name) for name in stored]

    names = [p if alone else f"{source.name}/{p}" for p in parts] if parts else [source.name]
    for m, (name, values) in enumerate(zip(names, arrays, strict=True)):
        where = f"{place}, member {name!r}" if parts else place
        own, evidence = (kind, None) if kind else infer_kind(values, labels, wanted.seen, where)
        if own == "means" and labels is not None and np.array_equal(values, labels):
            raise InputError(
                f"{where}: it equals the labels, so it is no prediction. Leave it out."
            )
        if m == 0 and own == "means" and not scales and (key := source.beside(usual_names.SCALES)):
            saved = np.asarray(file[key])
            scales = (
                split_scales(saved, names, arrays, wanted.member_axis or 0) if parts else [saved]
            )
        has_scales = own == "means" and len(scales) == len(arrays)
        yield Member(name, where, own, values, scales[m] if has_scales else None, evidence, classes)


def _stored(file: ArrayFile, usual: Sequence[str], size: int | None = None) -> list[Any] | None:
    """Return a list of names, if it is there and can be read; pandas pickles its text."""
    for key in (*usual, *(f"{name}_" for name in usual)):  # scikit-learn's classes_
        fits = key in file and len(file.shape(key)) == 1 and size in (None, file.shape(key)[0])
        if fits and not file.is_pickled(key):
            return list(as_array(file[key], file.place(key)).tolist())
    return None


def read_masks(source: Source, member_axis: int | None) -> list[Array]:
    if not (key := source.beside(usual_names.OUT_OF_BAG)):
        return []
    masks = np.asarray(source.file[key])
    return [masks] if masks.ndim < 2 else list(masks.T if member_axis else masks)


def in_class_order(
    members: Sequence[Member], wanted: Wanted, notes: list[str]
) -> tuple[list[Member], list[Any] | None]:
    """Match the members' classes by name. Return the classes too, as the labels spell them."""
    named = [(member, list(member.classes)) for member in members if member.classes]
    if not named:
        return list(members), None
    first, classes = named[0]
    listed = wanted.classes.values
    by_name = bool(listed and column_order(classes, listed))
    if listed and by_name:
        classes = list(listed)
    elif _only_count(classes) and len(named) == len(members) and first.values.ndim > 1:
        classes = sorted(classes)

    labels = [] if wanted.seen is None else wanted.seen.tolist()
    names_labels = set(spelled(labels)) <= set(spelled(classes)) and not wanted.n_label_columns
    by_name = (
        by_name or names_labels or wanted.n_label_columns > 0 or not isinstance(classes[0], str)
    )
    ordered = []
    for member in members:
        order = column_order(member.classes or classes, classes)
        moves = order != list(range(len(classes)))
        differs = member.classes and not column_order(member.classes, classes)
        unsure = moves and not (by_name and len(named) == len(members))
        if differs or unsure or (moves and member.values.ndim != 2):
            raise InputError(
                f"The classes of {member.place} ({some(member.classes or ())}) differ from those "
                f"of {first.place} ({some(classes)}). Name them alike, and list them in the order "
                "that the labels count with classes= (--classes)."
            )
        if moves and member.kind in CLASS_SCORES and member.values.shape[1] == len(classes):
            notes.append("Matched the class columns by name.")
            member = replace(member, values=np.asarray(member.values)[:, order])
        ordered.append(member)

    return ordered, _as_labels_spell(classes, labels, wanted, notes)


def _only_count(classes: Sequence[Any]) -> bool:
    """Say whether the classes are 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    return any(set(classes) == set(range(base, base + len(classes))) for base in (0, 1))


def _as_labels_spell(
    classes: list[Any], labels: list[Any], wanted: Wanted, notes: list[str]
) -> list[Any] | None:
    if wanted.n_label_columns or wanted.classes.values or not labels:
        return classes
    if _only_count(classes) and 0 not in classes and set(labels) <= set(range(1, len(classes))):
        raise InputError(
            f"The classes are numbered from 1, but no label is 0 or {len(classes)}, so the labels "
            "may count from either. List their values with classes= (--classes)."
        )
    if set(labels) <= set(classes):
        return classes
    spellings = dict(zip(spelled(labels), labels, strict=True))
    if set(spellings) <= set(spelled(classes)):
        return [spellings.get(s, own) for s, own in zip(spelled(classes), classes, strict=True)]
    poles = [polarity(name) for name in classes]
    if poles in ([0, 1], [1, 0]) and labels in ([0, 1], [-1, 1]):
        notes.append(f"Took the label 1 to mean {classes[poles.index(1)]!r}.")
        return labels if poles[1] else labels[::-1]
    if isinstance(classes[0], str) and not isinstance(labels[0], str):
        notes.append(f"Took the labels 0, 1, ... to mean {some(classes)}, in that order.")
    return None if _only_count(classes) else classes  # such names only number the columns


def kind_notes(members: Sequence[Member]) -> list[str]:
    groups: dict[tuple[Kind, str], list[str]] = {}
    for member in members:
        if member.evidence:
            groups.setdefault((member.kind, member.evidence), []).append(member.name)
    return [
        f"Read {'all members' if len(names) == len(members) else some(names)} as "
        f"{_KIND_WORDS.get(kind, kind)}, since {evidence}."
        for (kind, evidence), names in groups.items()
    ]
