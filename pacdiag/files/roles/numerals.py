"""Whether labels and votes that look like numbers are the names of classes."""

import re
from collections.abc import Sequence

from pacdiag._types import CLASS_SCORES
from pacdiag.files.formats import cells
from pacdiag.files.formats.column import Column, Text
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.given import Input, Options
from pacdiag.files.roles.label_columns import as_class_names, label_columns, numeral_classes
from pacdiag.files.roles.spelling import FAMILIES, family

_DECIMAL_AT_END = re.compile(r"([0-9]+\.[0-9]+)\W?$")
_PADDED = re.compile(r"0[0-9]+")


def numeral_names(
    inputs: Sequence[Input], options: Options, has_label_array: bool
) -> frozenset[str]:
    """Return the classes' names, if some are numerals that must not be read as numbers.

    They are names where ``classes=`` or the class columns spell them as the labels do, and where
    numbers would merge two of them, as 01 and 1.
    """
    tables = [(one, one.file) for one in inputs if isinstance(one.file, Table)]
    of_members = [table for source, table in tables if source.holds_predictions]
    listed = numeral_classes(of_members, options)
    if listed or options.classes.values is not None or options.kind == "means":
        return listed
    copies = [
        table.columns[key]
        for source, table in tables
        if len(keys := label_columns(source, table, options)) == 1
        for key in keys
    ]
    # An array of labels has no spelling, and could not be compared with names.
    has_array = len(tables) < len(inputs) or has_label_array
    names = frozenset() if has_array else _spelled_by_columns(of_members, options)
    as_names = (as_class_names(copy, names, options.ignore_label) for copy in copies)
    if copies and names and all(copy.is_text for copy in as_names):
        return names
    if copies and not has_array and _end_the_columns(copies[0], of_members):
        return frozenset(copies[0].text.spellings)
    if any(_are_names(copy, options) for copy in copies):
        return _with_votes(copies, of_members, options)
    return frozenset()


def _spelled_by_columns(tables: Sequence[Table], options: Options) -> frozenset[str]:
    """Return the classes of columns such as prob_01 or prob_NA, which all the tables must have."""
    words = [word for kind, word in FAMILIES if kind in CLASS_SCORES]
    for word in words if options.member_axis is None else ():
        spellings = {frozenset(family(list(table), word).values()) for table in tables}
        if len(spellings) == 1 and len(names := spellings.pop()) > 1:
            as_cells = Column.of_text(Text.of(names), None)
            has_gap_word = not as_cells.is_text and any(map(cells.is_missing, names))
            if as_cells.has_own_spelling or has_gap_word:
                return names
    return frozenset()


def _end_the_columns(labels: Column, tables: Sequence[Table]) -> bool:
    """Say whether each label such as 1.10 ends the name of a column, in all the tables."""
    if not (labels.is_written and labels.has_fractions and tables):
        return False
    if not 1 < labels.n_distinct < len(tables[0]):
        return False
    endings = ({end for key in table for end in _DECIMAL_AT_END.findall(key)} for table in tables)
    return all(set(labels.text.spellings) <= own for own in endings)


def _are_names(labels: Column, options: Options) -> bool:
    if labels.has_fractions:  # targets, unless the user says otherwise
        return options.kind == "votes" and labels.is_written
    return labels.merges_spellings and any(map(_PADDED.fullmatch, labels.text.spellings))


def _with_votes(
    copies: Sequence[Column], tables: Sequence[Table], options: Options
) -> frozenset[str]:
    """Return the labels' spellings and the votes', since a vote may name a class without labels."""
    of_labels = {cell for copy in copies for cell in copy.text.spellings}
    names = set(of_labels)
    for column in (column for table in tables for column in table.columns.values()):
        may_vote = options.kind == "votes" or not column.has_fractions
        if may_vote and not of_labels.isdisjoint(column.text.spellings):
            names.update(column.text.spellings)
    return frozenset(name for name in names if not cells.is_missing(name))
