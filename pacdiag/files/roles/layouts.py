"""Whether each column of predictions is a class or a member."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.tables import Table, folded
from pacdiag.files.roles.columns import (
    SCALE_WORDS,
    Wanted,
    class_values,
    family,
    kind_of,
    polarity,
    prediction_columns,
    spelled,
)
from pacdiag.predictions.values import are_whole, mostly_probabilities, sample_rows


@dataclass(frozen=True)
class Block:
    """A table's predictions: [rows], or [rows, classes], or a list with a vector a member."""

    values: list[Array]
    kind: Kind | None
    note: str
    member_names: list[str] | None = None
    class_names: list[Any] | None = None
    scales: list[Array] = field(default_factory=list)


def read_block(table: Table, wanted: Wanted) -> Block:
    if wanted.ignored is not None and wanted.ignored.shape == (table.n_rows,):
        table = table.overwriting(wanted.ignored)
    named = prediction_columns(table, wanted)
    chosen, names = list(named), list(named.values())
    kind = wanted.kind or kind_of(chosen)
    is_text = not any(map(table.holds_numbers, chosen))
    values = [table[key] if is_text else table.numbers(key) for key in chosen]
    free = table.unused()

    if len(chosen) == 1:
        _check_not_confidence(table, chosen[0], free, kind, wanted)
        note = f"Took the predictions from the column {chosen[0]!r}."
        scales = [table.numbers(k) for k in free if usual_names.plain(k) in usual_names.SCALES]
        scales = scales if len(scales) == 1 else []
        is_bare = names == chosen and (wanted.seen is None or wanted.seen.dtype.kind != "U")
        classes = None if is_bare else _binary_classes(names[0], values[0], kind, wanted)
        return Block(values, kind, note, class_names=classes, scales=scales)
    if not is_text:
        _check_not_ranked(table, chosen, values, free)
        if block := _members_by_classes(names, values, kind, wanted):
            return block
    if is_text or not _are_classes(table, names, values, kind, wanted):
        spreads = {folded(name): key for key, name in family(free, SCALE_WORDS).items()}
        scales = [table.numbers(spreads[n]) for n in map(folded, names) if n in spreads]
        note = f"Took the columns {some(chosen)} as members."
        return Block(values, kind, note, member_names=names, scales=scales)
    note = f"Took the columns {some(chosen)} as classes."
    return Block([np.column_stack(values)], kind, note, class_names=class_values(names))


def _check_not_confidence(
    table: Table, key: str, others: list[str], kind: Kind | None, wanted: Wanted
) -> None:
    """Refuse the probability of the predicted class, which looks like that of class 1."""
    values, seen = table.columns[key], wanted.seen
    if seen is None or values.dtype.kind != "f" or wanted.kind or kind not in ("probs", None):
        return
    if not (0.5 if len(seen) <= 2 else 0) <= values.min() <= values.max() <= 1:
        return
    for other in others:
        name = re.sub(r"^prediction(_label|_class)?$", "votes", usual_names.plain(other))
        is_vote = name in ("votes", "predicted", *usual_names.PREDICTIONS[None])
        if is_vote and len(np.unique(votes := table.columns[other])) > 1 and are_whole(votes):
            raise InputError(
                f"{table.place(key)}: this looks like the confidence in {other!r}. Save every "
                f"class's probability, or take the votes with key= (--key {other}). If it is the "
                "probability of class 1, pass kind= (--kind probs)."
            )


def _check_not_ranked(
    table: Table, chosen: list[str], values: list[Array], others: list[str]
) -> None:
    """Refuse scores that each row lists from the highest down, with their classes beside them."""
    beside = [key for key in others if re.search(r"label|class", key, re.IGNORECASE)]
    if len(beside) >= len(chosen) and all((a >= b).all() for a, b in pairwise(values)):
        raise InputError(
            f"{table}: each row lists {some(chosen)} from the highest down, for the classes in "
            f"{some(beside)}. Save a column for each class instead."
        )


def _members_by_classes(
    names: list[str], values: list[Array], kind: Kind | None, wanted: Wanted
) -> Block | None:
    """Read a column for each member and class: ``rf_cat, rf_dog, knn_cat, knn_dog``."""
    matches = [match for name in names if (match := re.fullmatch(r"(.+)[ _.]([^ _.]+)", name))]
    if wanted.seen is None or wanted.member_axis or kind not in (*CLASS_SCORES, None):
        return None
    for first, second in (1, 2), (2, 1):
        grid = {(m[first], m[second]): own for m, own in zip(matches, values, strict=False)}
        members, classes = (list(dict.fromkeys(pair[side] for pair in grid)) for side in (0, 1))
        if len(members) * len(classes) != len(names) or len(grid) != len(names):
            return None
        own = class_values(classes) or []
        if min(len(members), len(classes)) < 2 or not {*spelled(wanted.seen)} <= {*spelled(own)}:
            continue
        blocks = [np.column_stack([grid[member, c] for c in classes]) for member in members]
        are_seeds = len(wanted.seen) <= 2 and not isinstance(own[0], str)  # rf_0, rf_1, ...
        if not are_seeds or mostly_probabilities(blocks[0]):
            note = f"Took the columns as the members {some(members)} by the classes {some(own)}."
            return Block(blocks, kind, note, member_names=members, class_names=own)
    return None


def _are_classes(
    table: Table, names: list[str], values: list[Array], kind: Kind | None, wanted: Wanted
) -> bool:
    if wanted.member_axis is not None:
        if wanted.member_axis not in (1, -1):
            raise InputError(
                f"{table}: the rows of a table are examples, so member_axis (--member-axis) can "
                "only be 1, for a column a member."
            )
        return False
    seen = wanted.seen
    if (kind and kind not in CLASS_SCORES) or (seen is not None and not are_whole(seen)):
        return False
    rows = np.column_stack([sample_rows(column) for column in values])
    if mostly_probabilities(rows) or wanted.n_label_columns == len(names):
        return True
    if kind is None and are_whole(rows):
        return False
    if seen is None:
        return True
    in_unit = kind != "logits" and bool(((rows >= 0) & (rows <= 1)).all())
    named = set(spelled(seen)) <= set(spelled(class_values(names) or ()))
    if len(seen) <= 2 and in_unit and not (named and len(names) == 2):
        return False
    if len(seen) > len(names) and not kind:
        return False  # regression on whole numbers, which kind= must then confirm
    # Scores that no name explains may as well be regression members, on whole-numbered targets.
    if len(seen) > 2:
        are_explained = bool(kind) or named or seen.dtype.kind == "U" or class_values(names) is None
    else:
        are_explained = named and len(names) == 2
    if are_explained or wanted.classes.size == len(names):
        return True
    raise InputError(
        f"{table}: each of the columns {some(names)} may be a class or a member. If they are "
        f"members, pass member_axis=1 (--member-axis 1); if classes, classes={len(names)} "
        f"(--classes {len(names)})."
    )


def _binary_classes(
    name: str, values: Array, kind: Kind | None, wanted: Wanted
) -> list[Any] | None:
    """A single column ``prob_spam`` says which of two classes is the positive one."""
    seen = wanted.seen
    if seen is None or len(seen) != 2 or kind not in (*CLASS_SCORES, None) or are_whole(values):
        return None
    labels, own = spelled(seen), spelled(class_values([name]) or [name])[0]
    if (pole := polarity(name)) is not None and seen.dtype.kind != "U" and seen[1] == 1:
        own = labels[pole]
    if own not in labels or wanted.classes.values:
        return None
    return list((seen if own == labels[1] else seen[::-1]).tolist())
