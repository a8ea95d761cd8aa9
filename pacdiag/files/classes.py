"""Matching the classes of the members with each other, and with the labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import CLASS_SCORES, Array
from pacdiag._words import some
from pacdiag.files.class_order import check_not_seeds, check_numbering, check_order
from pacdiag.files.members import Member
from pacdiag.files.roles.given import KnownLabels, Options
from pacdiag.files.roles.spelling import are_among, column_order, polarity, spelled
from pacdiag.files.roles.templates import varying_parts


def in_class_order(
    members: Sequence[Member], options: Options, labels: KnownLabels, notes: list[Note]
) -> tuple[list[Member], list[Any] | None]:
    """Return the members with their classes in one order, and those as the labels spell them."""
    members = _without_own_names(members)
    with_names = [member for member in members if member.classes]
    if not with_names:
        check_order(members, None, None, options, labels)
        return members, None
    first, all_have_names = with_names[0], len(with_names) == len(members)
    classes = list(first.classes or ())
    listed = options.classes.values
    are_listed = bool(listed and column_order(classes, listed))
    are_single = all(member.values.ndim == 1 for member in members)
    if listed and are_listed:
        classes = list(listed)
    elif listed:
        _check_not_contradicted(first, listed)
    is_counted = _only_count(classes) and all_have_names and not are_single
    # A single column that names no class is of the higher number, so the others follow it.
    follows_unnamed = are_single and not all_have_names and not isinstance(classes[0], str)
    if not are_listed and (is_counted or follows_unnamed):
        classes = sorted(classes)
    if are_single:
        check_not_seeds(members, options, labels)

    # Numbered labels count named columns from the left, so those must not move.
    seen = [] if labels.seen is None else labels.seen.tolist()
    may_move = (all_have_names or are_single or are_listed) and (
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
            moves and not (may_move and member.values.ndim < 3)
        ):
            raise _classes_differ(member, first, classes, are_same=order is not None)
        if order and moves and member.kind in CLASS_SCORES and _width(member) == len(classes):
            notes.append(Note("matched_classes", "Matched the class columns by name."))
            columns = (
                tuple(member.columns[j] for j in order)
                if len(member.columns) > 1
                else member.columns
            )
            member = replace(member, values=_by_class(member)[:, order], columns=columns)
        ordered.append(member)

    if labels.n_columns or not seen:
        return ordered, classes
    if not listed:
        check_numbering(ordered[0], classes, labels)
    spelt = classes if listed else _as_labels_spell(classes, seen, notes)
    check_order(ordered, classes, spelt, options, labels)
    return ordered, spelt


def _without_own_names(members: Sequence[Member]) -> list[Member]:
    """Where ``cat_xgb, dog_xgb`` meet ``cat_rf, dog_rf``, keep only what varies within each."""
    names = [member.classes for member in members if member.classes]
    are_text = all(isinstance(name, str) for own in names for name in own)
    if not are_text or all(column_order(own, names[0]) for own in names):
        return list(members)
    parts = [varying_parts(own) for own in names]
    if not all(column_order(own, parts[0]) for own in parts):
        return list(members)
    return [replace(m, classes=m.classes and varying_parts(m.classes)) for m in members]


def _width(member: Member) -> int:
    return 2 if member.values.ndim == 1 else int(member.values.shape[1])


def _by_class(member: Member) -> Array:
    """Return a member's scores with one column per class. 1 - p would lose a small p."""
    values = np.asarray(member.values)
    if values.ndim > 1:
        return values
    values = values.astype(np.float64)
    return np.column_stack(
        [1 - values if member.kind == "probs" else np.zeros(len(values)), values]
    )


def _classes_differ(
    member: Member, first: Member, classes: list[Any], are_same: bool
) -> InputError:
    advice = "List them in the order that the labels count with classes= (--classes)."
    if not are_same:
        advice = (
            "Name them alike, or choose the columns that they share with key= (--key), as names or "
            "as a template such as 'prob_{class}_{member}'."
        )
    return InputError(
        f"The classes of {member.where.place} ({some(member.classes or ())}) differ from those of "
        f"{first.where.place} ({some(classes)}). {advice}",
        code="classes_differ",
        member=member.name,
        file=member.where.file,
    )


def _check_not_contradicted(member: Member, listed: Sequence[Any]) -> None:
    """Refuse to match ``classes=`` by position, if a column names a class of another position."""
    names = member.classes or ()
    if not (member.columns and isinstance(names[0], str) and isinstance(listed[0], str)):
        return
    positions = {spelling: j for j, spelling in enumerate(spelled(listed))}
    for j, (key, spelling) in enumerate(zip(member.columns, spelled(names), strict=False)):
        if len(names) == len(listed) and positions.get(spelling, j) != j:
            raise member.where.error(
                f"the column {key!r} names a class that classes= (--classes) lists elsewhere, and "
                f"other columns name none of them. List the classes of {some(member.columns)} in "
                "that order.",
                "classes_differ",
            )


def _only_count(classes: Sequence[Any]) -> bool:
    """Say whether the classes are 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    return any(set(classes) == set(range(base, base + len(classes))) for base in (0, 1))


def _as_labels_spell(classes: list[Any], seen: list[Any], notes: list[Note]) -> list[Any] | None:
    """Return the label that each class stands for, or None if the names only number the columns."""
    if set(seen) <= set(classes):
        return classes
    if are_among(seen, classes):
        label_of = dict(zip(spelled(seen), seen, strict=True))
        pairs = zip(spelled(classes), classes, strict=True)
        spelt = [label_of.get(spelling, name) for spelling, name in pairs]
        if isinstance(seen[0], str) or all(spelt.index(label) == label for label in seen):
            return spelt
        # Beside a name such as "other", numbers would become text, and be matched by position.
        spare = count(int(max(seen)) + 1)
        return [next(spare) if isinstance(name, str) else name for name in spelt]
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
