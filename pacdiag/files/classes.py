"""Matching the classes of the members with each other, and with the labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import CLASS_SCORES
from pacdiag._words import some
from pacdiag.files.members import Member
from pacdiag.files.roles.given import KnownLabels, Options
from pacdiag.files.roles.spelling import are_among, column_order, polarity, spelled


def in_class_order(
    members: Sequence[Member], options: Options, labels: KnownLabels, notes: list[Note]
) -> tuple[list[Member], list[Any] | None]:
    """Return the members with their classes in one order, and those as the labels spell them."""
    with_names = [member for member in members if member.classes]
    if not with_names:
        return list(members), None
    first, all_have_names = with_names[0], len(with_names) == len(members)
    classes = list(first.classes or ())
    listed = options.classes.values
    are_listed = bool(listed and column_order(classes, listed))
    if listed and are_listed:
        classes = list(listed)
    elif _only_count(classes) and all_have_names and first.values.ndim > 1:
        classes = sorted(classes)

    # Numbered labels count named columns from the left, so those must not move.
    seen = [] if labels.seen is None else labels.seen.tolist()
    may_move = all_have_names and (
        are_listed
        or labels.n_columns > 0
        or not isinstance(classes[0], str)
        or are_among(seen, classes)
    )
    ordered = []
    for member in members:
        order = column_order(member.classes, classes) if member.classes else None
        moves = order is not None and order != list(range(len(classes)))
        if (member.classes and order is None) or (
            moves and not (may_move and member.values.ndim == 2)
        ):
            raise InputError(
                f"The classes of {member.where.place} ({some(member.classes or ())}) differ from "
                f"those of {first.where.place} ({some(classes)}). Name them alike, and list them "
                "in the order that the labels count with classes= (--classes).",
                code="classes_differ",
                member=member.name,
                file=member.where.file,
            )
        if moves and member.kind in CLASS_SCORES and member.values.shape[1] == len(classes):
            notes.append(Note("matched_classes", "Matched the class columns by name."))
            member = replace(member, values=np.asarray(member.values)[:, order])
        ordered.append(member)

    if labels.n_columns or listed or not seen:
        return ordered, classes
    return ordered, _as_labels_spell(classes, seen, notes)


def _only_count(classes: Sequence[Any]) -> bool:
    """Say whether the classes are 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    return any(set(classes) == set(range(base, base + len(classes))) for base in (0, 1))


def _as_labels_spell(classes: list[Any], seen: list[Any], notes: list[Note]) -> list[Any] | None:
    """Return the label that each class stands for, or None if the names only number the columns."""
    if _only_count(classes) and 0 not in classes and set(seen) <= set(range(1, len(classes))):
        raise InputError(
            f"The classes are numbered from 1, but no label is 0 or {len(classes)}, so the labels "
            "may count from either. List their values with classes= (--classes).",
            code="ambiguous_numbering",
        )
    if set(seen) <= set(classes):
        return classes
    if are_among(seen, classes):
        label_of = dict(zip(spelled(seen), seen, strict=True))
        pairs = zip(spelled(classes), classes, strict=True)
        return [label_of.get(spelling, name) for spelling, name in pairs]
    poles = [polarity(name) for name in classes]
    if poles in ([0, 1], [1, 0]) and seen in ([0, 1], [-1, 1]):
        positive = classes[poles.index(1)]
        notes.append(
            Note("positive_class", f"Took the label 1 to mean {positive!r}.", name=positive)
        )
        return seen if poles[1] else seen[::-1]
    if isinstance(classes[0], str) and not isinstance(seen[0], str):
        sentence = f"Took the labels 0, 1, ... to mean {some(classes)}, in that order."
        notes.append(Note("labels_as_positions", sentence, classes=tuple(classes)))
    return None if _only_count(classes) else classes
