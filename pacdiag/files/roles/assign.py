"""``Roles``: what every column or array of one file is for."""

from dataclasses import dataclass

from pacdiag.files.formats.table import Table
from pacdiag.files.roles.arrays import ArrayLayout, array_layouts, label_keys
from pacdiag.files.roles.given import Input, KnownLabels, Options
from pacdiag.files.roles.groups import checked_keys, free_keys, group_keys
from pacdiag.files.roles.label_columns import label_columns
from pacdiag.files.roles.layouts import ColumnLayout, column_layout
from pacdiag.files.roles.long_tables import check_no_member_column


@dataclass(frozen=True)
class Roles:
    """The keys of one file, by role. Each key has a role or is unused, and ids may be groups too.

    Attributes
    ----------
    ids, labels, groups, predictions, unused : tuple of str
        Columns of a table, or arrays of another file.
    members : tuple of str
        The columns of a long table that name each row's member.
    checked : tuple of str
        Folds, splits and further ids, which are read only to warn.
    companions : tuple of str
        Scales, out-of-bag masks, and the names of members and classes.
    layouts : tuple
        How the predictions make members: one layout for a table, or one per array.
    """

    ids: tuple[str, ...]
    members: tuple[str, ...]
    groups: tuple[str, ...]
    checked: tuple[str, ...]
    labels: tuple[str, ...]
    predictions: tuple[str, ...]
    companions: tuple[str, ...]
    unused: tuple[str, ...]
    layouts: tuple[ColumnLayout | ArrayLayout, ...]


def assign_roles(
    source: Input, options: Options, known_labels: KnownLabels, is_only_file: bool = False
) -> Roles:
    """Return the role of every key of a file, or refuse where two readings fit.

    ``is_only_file`` says that no other file holds predictions.
    """
    file = source.file
    free = free_keys(source, options)
    layouts: list[ColumnLayout | ArrayLayout] = []
    predictions: list[str] = []
    companions: list[str] = []
    if isinstance(file, Table):
        labels = dict.fromkeys(label_columns(source, file, options))
        if source.holds_predictions:
            table = file.overwriting(known_labels.ignored)
            rest = [key for key in options.not_ignored(file, free) if key not in labels]
            layouts.append(layout := column_layout(table, rest, options, known_labels))
            predictions += [key for keys in layout.members for key in keys]
            companions += layout.scales if len(layout.scales) == len(layout.members) else ()
            if is_only_file and len(layout.members) == 1 and not layout.rows_are_members:
                column = file.columns[next(iter(labels))] if labels else None
                check_no_member_column(file, rest, column, options)
    else:
        labels = dict.fromkeys(label_keys(source, options))
        if source.holds_predictions:
            for array in array_layouts(source, options, known_labels, is_only_file):
                layouts.append(array)
                predictions.append(array.key)
                companions += array.companions

    taken = {*labels, *predictions, *companions}
    return Roles(
        ids=source.id_keys,
        members=source.member_keys,
        groups=tuple(group_keys(source, options)),
        checked=tuple(key for key in checked_keys(source, options) if key not in source.id_keys),
        labels=tuple(labels),
        predictions=tuple(predictions),
        companions=tuple(dict.fromkeys(companions)),
        unused=tuple(key for key in free if key not in taken),
        layouts=tuple(layouts),
    )
