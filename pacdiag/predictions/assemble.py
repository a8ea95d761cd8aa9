"""``assemble``: validate one array per member, and make the `Predictions`."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from pacdiag._errors import InputError, warn
from pacdiag._notes import Note
from pacdiag._types import CLASS_SCORES, Array, Kind, read_only
from pacdiag._words import count
from pacdiag.predictions import values
from pacdiag.predictions.arrays import as_array, as_numbers, first_repeated
from pacdiag.predictions.labels import (
    Classes,
    class_indices,
    read_classes,
    read_labels,
    simplest_labels,
)
from pacdiag.predictions.lazy import is_lazy
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.out_of_bag import with_out_of_bag
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.rows import (
    RowIds,
    Rows,
    dependent_rows_warning,
    ignored_note,
    is_ignored,
    kept_rows,
    read_groups,
    token_shape,
    tokens_note,
)
from pacdiag.predictions.shapes import (
    are_signs,
    check_same_shape,
    check_shapes,
    known_classes,
    squeezed,
)
from pacdiag.predictions.unpredicted import (
    counting_unpredicted,
    read_placeholder,
    unpredicted_cells,
    without_unpredicted,
)


def assemble(
    names: Sequence[str],
    kinds: Sequence[Kind],
    members: Sequence[Array],
    labels: Any,
    scales: Sequence[Array] | None,
    classes: Any,
    notes: Sequence[Note] = (),
    warnings: Sequence[Note] = (),
    *,
    out_of_bag: Sequence[Array] | None = None,
    groups: Any = None,
    ignore_label: Any = None,
    ignore_prediction: Any = None,
    row_ids: RowIds | None = None,
) -> Predictions:
    """Return validated predictions, and issue the given warnings and any new ones.

    Class scores are neither copied nor read in full: the scoring pass checks their values.
    """
    _check_names_and_kinds(names, kinds)
    kind, placeholder = kinds[0], read_placeholder(ignore_prediction)
    notes, warnings = list(notes), list(warnings)
    labels = None if labels is None else as_array(labels, "labels")
    if labels is not None and _is_multi_label(members[0], kind, labels, ignore_label):
        check_same_shape(names, members)
        known = known_classes(read_classes(classes), "logits", members, None)
        flags = np.where(is_ignored(labels, ignore_label), -1, labels.astype(float)).astype(np.int8)
        if placeholder is not None:
            flags[unpredicted_cells(members, placeholder, notes)] = -1
        for warning in warnings:
            warn(warning)
        predictions = Predictions(
            names=tuple(names),
            kinds=tuple(kinds),
            members=tuple(read_only(np.asarray(member)) for member in members),
            labels=read_only(flags),
            scales=None,
            classes=known,
            notes=tuple(notes),
            warnings=tuple(warnings),
            groups=None if groups is None else read_groups(groups, Rows(labels.shape[:1])),
            _row_ids=None if row_ids is None else row_ids.kept(Rows(labels.shape[:1])),
        )
        return predictions if out_of_bag is None else with_out_of_bag(predictions, out_of_bag)

    if (shape := token_shape(members[0], kind, labels)) is not None:
        check_same_shape(names, members)
        notes.append(tokens_note(shape[0]))
        if groups is None:
            warnings.append(dependent_rows_warning("These are tokens of sequences."))
    else:
        labels = None if labels is None else read_labels(labels)
        members = [squeezed(member) for member in members]
        check_shapes(names, kind, members, labels)
        shape = members[0].shape[:1]
    rows = Rows(shape, kept_rows(labels, ignore_label))
    if rows.kept is not None:
        notes.append(ignored_note(rows.size - len(rows.kept), rows.size, repr(ignore_label)))
    rows = without_unpredicted(rows, members, placeholder, notes)
    labels = None if labels is None else rows.of(labels)
    members = [squeezed(rows.of(member)) for member in members]

    if kind != "votes":
        for name, member in zip(names, members, strict=True):
            as_numbers(member[:1], f"Member {name!r}", member=name)
    known = known_classes(read_classes(classes), kind, members, labels)
    if known.values is None and are_signs(kind, known, members, labels):
        known = Classes(2, (-1, 1))
        notes.append(Note("signed_labels", "Took the labels -1 and +1 as classes 0 and 1."))
    can_be_scored = labels is not None or kind == "log_likelihoods"  # or else no row is left out
    with counting_unpredicted(members) if can_be_scored else nullcontext():
        named = zip(names, members, strict=True)
        members = [_read_member(member, name, kind, known) for name, member in named]
    if scales is not None:
        scales = [
            _read_scales(rows.of(member_scales), name, len(members[0]))
            for member_scales, name in zip(scales, names, strict=True)
        ]
    labels = _read_outcomes(labels, kind, known)

    warnings = list(dict.fromkeys([*warnings, *values.logit_warnings(names, kinds, members)]))
    for warning in warnings:
        warn(warning)
    predictions = Predictions(
        names=tuple(names),
        kinds=tuple(kinds),
        members=tuple(members),
        labels=labels,
        scales=None if scales is None else tuple(scales),
        classes=known,
        notes=tuple(notes),
        warnings=tuple(warnings),
        groups=None if groups is None else read_groups(groups, rows),
        _row_ids=None if row_ids is None else row_ids.kept(rows),
    )
    if out_of_bag is None:
        return predictions
    return with_out_of_bag(predictions, [rows.of(mask) for mask in out_of_bag])


def _check_names_and_kinds(names: Sequence[str], kinds: Sequence[Kind]) -> None:
    if not names:
        raise InputError("There are no members: the input is empty.", code="empty_input")
    check_limit("members", len(names), "The input")
    if len(set(names)) < len(names):
        twice = first_repeated(names)
        raise InputError(
            f"Two members are named {twice!r}. Give each a name of its own.",
            code="repeated_member",
            member=twice,
        )
    for name, kind in zip(names, kinds, strict=True):
        if kind != kinds[0] and not {kinds[0], kind} <= set(CLASS_SCORES):
            raise InputError(
                f"Member {names[0]!r} holds {kinds[0]} and member {name!r} holds {kind}. Only "
                "logits and probabilities can be mixed. If all hold one kind, say which with kind= "
                "(--kind).",
                code="mixed_kinds",
                member=name,
            )


def _is_multi_label(member: Array, kind: Kind, labels: Array, ignore_label: Any) -> bool:
    if kind not in (*CLASS_SCORES, "votes") or labels.shape != member.shape:
        return False
    if simplest_labels(labels).ndim != 2 or labels.dtype.kind == "U":
        return False
    return bool((np.isin(labels, (0, 1)) | is_ignored(labels, ignore_label)).all())


def _read_member(member: Array, name: str, kind: Kind, classes: Classes) -> Array:
    """Return a read-only member, with the values checked unless they are class scores."""
    if kind == "votes":
        member = class_indices(member, classes, f"Member {name!r}", member=name)
    elif kind == "means":
        values.check_targets(member, f"Member {name!r}", member=name)
    elif kind == "log_likelihoods":
        values.check_log_likelihoods(member, name, classes.size is not None)
    return member if is_lazy(member) else read_only(member)


def _read_outcomes(labels: Array | None, kind: Kind, classes: Classes) -> Array | None:
    """Return the labels as class indices or regression targets."""
    if labels is None or kind == "log_likelihoods":  # there, they serve only to check the shapes
        return None
    if kind != "means":
        return read_only(class_indices(labels, classes, "Labels"))
    targets = as_numbers(labels, "labels").astype(np.float64)
    values.check_targets(targets, "Labels")
    return read_only(targets)


def _read_scales(scales: Array, name: str, n: int) -> Array:
    scales = squeezed(as_numbers(scales, f"Scales of member {name!r}", member=name))
    if scales.shape not in ((), (1,), (n,)):
        raise InputError(
            f"Scales of member {name!r} have shape {scales.shape}, for {count(n, 'example')}. "
            "Give one number, or one per example.",
            code="bad_shape",
            member=name,
            option="scales",
        )
    scales = np.broadcast_to(scales, (n,))
    values.check_scales(scales, name)
    return scales
