"""How a table's columns make members: the one reading that accounts for their names and values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pacdiag._notes import Note
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag._words import count, some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.table import Table
from pacdiag.files.roles import class_columns, companions, confidences, member_columns
from pacdiag.files.roles.advice import naming, option
from pacdiag.files.roles.class_names import ClassColumns, known_names, name_classes
from pacdiag.files.roles.evidence import CLEAR, Sample, class_rises
from pacdiag.files.roles.given import KnownLabels, Options
from pacdiag.files.roles.named_columns import Cell, assigns_roles, named_members
from pacdiag.files.roles.prediction_columns import Chosen, kind_of, prediction_columns
from pacdiag.files.roles.spelling import are_among, column_order
from pacdiag.files.roles.templates import by_template, numbers_in, shared_ends

#: The columns in which samplers number their draws, or give their density.
_OF_DRAWS = ("draw", "chain", "iteration", "lp")
_INDEXED = re.compile(r".+(\.[0-9]+|\[[0-9]+\])")


@dataclass(frozen=True)
class ColumnLayout:
    """How a table's columns make members.

    Attributes
    ----------
    members : tuple of tuples of str
        For each member, its one column, or its columns in the order of ``classes``.
    kind : str or None
        What the numbers are, if the user or the names say so.
    member_names : tuple of str
        Empty if the table is one member, which is named after the file.
    classes : sequence or None
        A member's single column is of the second of these, unless it is in ``of_first_class``.
    scales : tuple of str
        The columns of standard deviations. They count if every member has one.
    negated : frozenset of str
        The columns that hold log-likelihoods with a minus sign.
    rows_are_members : bool
        Whether the table is turned. Then ``members`` has one entry: the column of each example.
    """

    members: tuple[tuple[str, ...], ...]
    kind: Kind | None
    note: Note
    member_names: tuple[str, ...] = ()
    classes: Sequence[Any] | None = None
    scales: tuple[str, ...] = ()
    of_first_class: frozenset[str] = frozenset()
    negated: frozenset[str] = frozenset()
    rows_are_members: bool = False
    warnings: tuple[Note, ...] = ()


def column_layout(
    table: Table, free: Sequence[str], options: Options, labels: KnownLabels
) -> ColumnLayout:
    """Return how the ``free`` columns make members, or refuse if two readings fit, or none."""
    sample = Sample(table, labels)
    if assigns_roles(table, options.keys):
        return _as_assigned(sample, free, options)
    chosen = prediction_columns(sample, free, options)
    _check_cells(chosen)
    if _rows_are_members(chosen):
        return _turned(chosen)

    is_open = not options.keys  # the columns that the user named are all predictions
    if is_open and class_columns.may_be_classes(chosen):
        chosen = class_columns.without_others(chosen)
    if len(chosen.keys) > 1 and chosen.are_numbers:
        class_columns.check_not_ranked(chosen)
    if class_columns.may_be_classes(chosen) and (grid := class_columns.members_by_classes(chosen)):
        layout = _by_members_and_classes(chosen, grid)
    else:
        if is_open and _may_have_companions(chosen):
            chosen = chosen.only(companions.without_companions(chosen.keys, sample))
            if _are_unexplained(chosen):
                companions.check_no_strays(chosen.keys, sample)
        if class_columns.may_be_classes(chosen) and class_columns.are_classes(chosen):
            layout = _by_classes(chosen, class_columns.classes_of(chosen))
        else:
            if is_open and chosen.are_numbers:
                _check_members(chosen)
            layout = _by_members(chosen, chosen.names if len(chosen.keys) > 1 else (), {})
    if not is_open:
        return layout
    if len(layout.members[0]) > 1:
        class_columns.check_no_summaries(chosen, layout.members)
    return replace(layout, warnings=_check_empty_columns(chosen, layout))


def _check_cells(chosen: Chosen) -> None:
    """Refuse a faulty cell before it can mislead what follows."""
    if chosen.are_numbers:
        for key in chosen.keys:
            chosen.table.numbers(key)


def _may_have_companions(chosen: Chosen) -> bool:
    """Say whether the columns cannot be classes, which may be called ``low`` and ``high``."""
    seen = chosen.labels.seen
    if not class_columns.may_be_classes(chosen):
        return chosen.are_numbers
    if chosen.sample.sum_to_one(chosen.keys) or chosen.labels.n_columns:
        return False
    if seen is None:
        return chosen.kind is None
    if len(seen) == 2:
        return len(chosen.keys) > 2 or chosen.kind != "logits"
    return len(seen) > len(chosen.keys)


def _are_unexplained(chosen: Chosen) -> bool:
    """Say whether the columns were taken only because they hold fractions."""
    if chosen.names != chosen.keys or chosen.kind in ("logits", "log_likelihoods", "votes"):
        return False
    return len(chosen.keys) > 1 and numbers_in(chosen.keys) is None


def _check_members(chosen: Chosen) -> None:
    columns = chosen.table.columns
    if chosen.kind in ("votes", None) and not any(
        columns[key].has_fractions for key in chosen.keys
    ):
        companions.check_all_vote(chosen.keys, chosen.sample)
    elif chosen.kind != "log_likelihoods":
        others = [key for key in chosen.other_keys if columns[key].has_fractions]
        companions.check_none_passed_over(chosen.keys, others, chosen.sample)
        companions.check_no_bounds(chosen.keys, chosen.sample)


def _by_classes(chosen: Chosen, named: ClassColumns) -> ColumnLayout:
    note = Note(
        "class_columns", f"Took the columns {some(named.keys)} as classes.", columns=named.keys
    )
    return ColumnLayout((named.keys,), chosen.kind, note, classes=named.classes)


def _by_members_and_classes(chosen: Chosen, grid: class_columns.MembersByClasses) -> ColumnLayout:
    if not chosen.options.keys:
        keys_of = dict(zip(grid.names, grid.keys, strict=True))
        names = tuple(companions.without_averages(keys_of, chosen.sample))
        grid = grid._replace(names=names, keys=tuple(keys_of[name] for name in names))
    classes = grid.classes or list(range(len(grid.keys[0])))
    note = Note(
        "member_and_class_columns",
        f"Took the columns as the members {some(grid.names)} by the classes {some(classes)}.",
        members=grid.names,
        classes=tuple(map(str, classes)),
    )
    return ColumnLayout(grid.keys, chosen.kind, note, grid.names, grid.classes)


def _by_members(chosen: Chosen, names: tuple[str, ...], cells: Mapping[str, Cell]) -> ColumnLayout:
    """Make a member of each column. ``cells`` has what ``key=`` said of them."""
    keys, kind = chosen.keys, member_columns.single_kind(chosen)
    binary = member_columns.binary_classes(chosen, cells)
    if binary.classes is None:
        confidences.check_columns(chosen)
    negated = member_columns.negated_keys(chosen, kind)
    ending = ", with the sign changed." if negated else "."
    if len(keys) == 1:
        sentence = f"Took the predictions from the column {keys[0]!r}{ending}"
        note = Note("prediction_column", sentence, column=keys[0])
    else:
        sentence = f"Took the columns {some(keys)} as members{ending}"
        note = Note("member_columns", sentence, columns=keys)
    return ColumnLayout(
        tuple((key,) for key in keys),
        kind,
        note,
        names,
        binary.classes,
        member_columns.scale_keys(chosen),
        binary.of_first,
        negated,
    )


def _as_assigned(sample: Sample, free: Sequence[str], options: Options) -> ColumnLayout:
    """Return the layout that ``key=`` spells out. Nothing is inferred but the kind."""
    table, labels = sample.table, sample.labels
    members = named_members(table, free, options.keys, known_names(options, labels))
    cells = [cell for member in members.values() for cell in member]
    chosen = Chosen(sample, tuple(cell.key for cell in cells), free, options)
    _check_cells(chosen)
    is_named = len(members) > 1 or "=" in options.keys[0]
    names = tuple(members) if is_named else ()
    if len(cells) == len(members):
        return _by_members(chosen, names, {cell.key: cell for cell in cells})

    columns = []
    for member in members.values():
        keys = [cell.key for cell in member]
        named = name_classes(keys, [cell.name or cell.key for cell in member], options, labels)
        wanted = known_names(options, labels) or labels.seen
        is_spelt = member[0].name or (wanted is not None and are_among(wanted, named.classes or ()))
        columns.append(named if is_spelt else ClassColumns(tuple(keys), None))
    classes, rows = columns[0].classes, []
    for name, (own_keys, own_classes) in zip(members, columns, strict=True):
        order = column_order(own_classes, classes) if own_classes and classes else None
        if order is None and own_classes != classes:
            raise chosen.error(
                f"key= (--key) gives the member {name!r} other classes than the first. List each "
                "member's columns, as in key=['rf=a,b', 'knn=c,d'] (--key rf=a,b --key knn=c,d).",
                "classes_differ",
                member=name,
            )
        rows.append(tuple(own_keys[j] for j in order) if order else own_keys)
    if not is_named:
        return _by_classes(chosen, columns[0])
    grid = class_columns.MembersByClasses(names, tuple(rows), classes)
    return _by_members_and_classes(chosen, grid)


def _rows_are_members(chosen: Chosen) -> bool:
    """Say whether the user turned the table, and refuse it if only the names say so."""
    axis, table, keys = chosen.options.member_axis, chosen.table, chosen.keys
    if axis is not None:
        if axis not in (0, 1, -1, -2):
            raise chosen.error(
                "a table has two axes, so member_axis (--member-axis) is 0 for one row per member, "
                "or 1 for one column per member.",
                "bad_option",
                option="member_axis",
            )
        return axis in (0, -2)
    labels = chosen.labels.values
    if len(keys) < 2 or chosen.are_list_entries or chosen.sample.sum_to_one(keys):
        return False
    if labels is not None and len(labels) == table.n_rows:
        return False
    if labels is not None and len(labels) == len(keys):
        _check_rows_are_no_classes(chosen, labels)
        evidence = f"there is a label for each of the {len(keys):,} columns, and not for each row"
    elif marks := [key for key in table if usual_names.plain(key) in _OF_DRAWS]:
        evidence = f"a sampler writes {marks[0]!r} beside each draw"
    elif chosen.kind not in CLASS_SCORES and all(map(_INDEXED.fullmatch, keys)):
        evidence = f"a sampler writes observation 1 under a name such as {keys[0]!r}"
    else:
        return False
    if labels is None and numbers_in(keys) is None and not by_template(keys, ()):
        return False
    raise chosen.error(
        f"each row may be a member and each column an example, since {evidence}. If so, pass "
        f"{option('member_axis', 0)}. If each column is a member, pass {option('member_axis', 1)}.",
        "swapped_axes",
    )


def _check_rows_are_no_classes(chosen: Chosen, labels: Array) -> None:
    """Refuse a table with one column per example, if each row is high for one of the labels."""
    table, seen = chosen.table, chosen.labels.seen
    if seen is None or not chosen.are_numbers or not 1 < len(seen) == table.n_rows:
        return
    rows = np.column_stack([table.numbers(key) for key in chosen.keys])
    rises = class_rises(rows.T, np.searchsorted(seen, labels).clip(max=len(seen) - 1))
    if len(set(rises.argmax(axis=0))) == len(seen) and rises.max(axis=0).min() > CLEAR:
        raise chosen.error(
            "each row seems to be a class, and each column an example. Save one row per example, "
            'such as {"id": "a", "logits": [1.2, -0.3]} in JSON.',
            "swapped_axes",
        )


def _turned(chosen: Chosen) -> ColumnLayout:
    """Make a member of each row. Numbered columns are the examples in the order of the numbers."""
    keys = chosen.keys
    if numbers := numbers_in(keys):
        keys = tuple(key for _, key in sorted(zip(numbers, keys, strict=True)))
    elif (
        not chosen.options.keys
        and len(largest := max(by_template(keys, ()), key=len, default=[])) > 2
    ):
        # Such as mu, tau, theta.1, theta.2, theta.3. In a pattern, a bracket must be bracketed.
        pattern = largest[0][: shared_ends(largest)[0][-1]].replace("[", "[[]") + "*"
        raise chosen.error(
            f"the columns {some(keys)} are not of one variable. Choose the one that predicts the "
            f"examples, as in {option('key', pattern)}.",
            "ambiguous_predictions",
            keys=keys,
        )
    sentence = f"Took each row as a member, and the columns {some(keys)} as the examples."
    note = Note("member_rows", sentence, columns=keys)
    kind = member_columns.single_kind(chosen)
    negated = member_columns.negated_keys(chosen, kind)
    return ColumnLayout((keys,), kind, note, negated=negated, rows_are_members=True)


def _check_empty_columns(chosen: Chosen, layout: ColumnLayout) -> tuple[Note, ...]:
    """Refuse an empty column that is named as the predictions are, and warn of any other."""
    table, keys = chosen.table, chosen.keys
    empty = [
        key
        for key in chosen.other_keys
        if not (table.columns[key].is_text or table.columns[key].holds_numbers)
        and not (usual_names.is_bookkeeping(key) or key.startswith("Unnamed: "))
    ]
    if not empty or chosen.sample.sum_to_one(keys):
        return ()
    are_marked = chosen.names != keys or kind_of(keys) is not None or len(keys) == 1
    alike = [
        key
        for key in empty
        if (are_marked and chosen.only([*keys, key]).names[-1] != key)
        or numbers_in([*keys, key]) is not None
        or (len(layout.members[0]) > 1 and by_template([*empty, *keys], ()) and len(empty) > 1)
    ]
    if alike:
        raise chosen.error(
            f"there is no value in {some(alike)}, though named as the predictions are. To go on "
            f"without, pass {naming('ignore_key', alike)}.",
            "empty_column",
            keys=tuple(alike),
        )
    if are_marked:
        return ()
    sentence = (
        f"{table}: left out {count(len(empty), 'empty column')}, {some(empty)}. If a member's "
        "predictions belong there, the ensemble lacks that member."
    )
    return (Note("empty_column", sentence, keys=tuple(empty), file=str(table.path)),)
