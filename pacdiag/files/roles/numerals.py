"""Whether labels and votes that look like numbers are the names of classes."""

import re
from collections.abc import Sequence

from pacdiag.files.formats import cells
from pacdiag.files.formats.column import Column
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.given import Input, Options
from pacdiag.files.roles.label_columns import label_columns, numeral_classes

_PADDED = re.compile(r"0[0-9]+")


def numeral_names(inputs: Sequence[Input], options: Options) -> frozenset[str]:
    """Return the classes' names, if some are numerals that must not be read as numbers.

    Without a list of them, labels are such names where numbers would merge two, as 01 and 1.
    """
    tables = [(one, one.file) for one in inputs if isinstance(one.file, Table)]
    of_members = [table for source, table in tables if source.holds_predictions]
    listed = numeral_classes(of_members, options)
    if listed or options.classes.values is not None or options.kind == "means":
        return listed
    for source, table in tables:
        keys = list(label_columns(source, table, options))
        if len(keys) == 1 and _are_names(column := table.columns[keys[0]], options):
            names = set(column.text.spellings)
            # A member may vote for a class that no label has.
            for other in (own for table in of_members for own in table.columns.values()):
                if not other.has_fractions or options.kind == "votes":
                    spellings = set(other.text.spellings)
                    names |= set() if names.isdisjoint(spellings) else spellings
            return frozenset(name for name in names if not cells.is_missing(name))
    return listed


def _are_names(labels: Column, options: Options) -> bool:
    if labels.has_fractions:  # targets, unless the user says otherwise
        return options.kind == "votes" and labels.is_written
    if labels.numbers is None or not labels.merges_spellings:
        return False
    return any(_PADDED.fullmatch(cell) for cell in labels.text.spellings)
