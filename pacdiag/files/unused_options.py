"""Notes on the options of ``load`` that none of the files had a use for."""

from collections.abc import Iterator, Sequence

from pacdiag._notes import Note, with_code
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.registry import is_text_suffix
from pacdiag.files.formats.suffixes import suffix_of
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.arrays import ArrayLayout
from pacdiag.files.roles.assign import Roles
from pacdiag.files.roles.given import Input, Options
from pacdiag.files.roles.layouts import ColumnLayout
from pacdiag.files.roles.named_columns import assigns_roles


def unused_option_notes(assigned: Sequence[tuple[Input, Roles]], options: Options) -> list[Note]:
    """Return a note for each. The command refuses them, unless another ensemble uses the option."""
    return [
        Note("unused_option", f"Did not use {option}=: {reason}.", option=option, reason=reason)
        for option, reason in _unused(assigned, options)
    ]


def _unused(assigned: Sequence[tuple[Input, Roles]], options: Options) -> Iterator[tuple[str, str]]:
    tables = [source.file for source, _ in assigned if isinstance(source.file, Table)]
    if options.class_key and not any(with_code(table.notes, "class_column") for table in tables):
        yield "class_key", "none of the files of predictions is a table"
    for option, names, role, meaning in (
        ("key", options.keys, "predictions", "gives the predictions"),
        ("labels_key", options.labels_keys, "labels", "gives the labels"),
        ("ignore_key", options.ignored_keys, "unused", "is left out"),
        ("id_key", [options.id_key], "ids", "names the rows"),
        ("member_key", [options.member_key], "members", "names the member of each row"),
    ):
        for name in filter(None, names):  # an empty name says that there is no such column
            is_template = option == "key" and any(assigns_roles(one, [name]) for one in tables)
            if not is_template and not any(
                set(source.file.matching(name)) & set(getattr(roles, role))
                for source, roles in assigned
            ):
                yield option, f"no column or array {name!r} {meaning}"

    yield from _unused_by_readers([source.file for source, _ in assigned], options.file_options)
    layouts = (layout for _, roles in assigned for layout in roles.layouts)
    axis = options.member_axis
    if axis is not None and not any(_has_members_on(axis, layout) for layout in layouts):
        yield "member_axis", f"the format fixes where the members are, and that is not axis {axis}"


def _unused_by_readers(files: Sequence[ArrayFile], given: FileOptions) -> Iterator[tuple[str, str]]:
    suffixes = {suffix_of(file.path) for file in files}
    text = set(filter(is_text_suffix, suffixes))
    delimited = text - {".json", ".jsonl", ".ndjson"}
    has_table = any(isinstance(file, Table) for file in files)
    for option, applies, what in (
        ("encoding", text, "text"),
        ("separator", delimited, "delimited text"),
        ("quotes", delimited, "delimited text"),
        ("decimal", has_table, "a table"),
        ("lists", suffixes & {".pt", ".pth"} or (has_table and not delimited), "one with lists"),
    ):
        if getattr(given, option) is not None and not applies:
            yield option, f"none of the files is {what}"


def _has_members_on(axis: int, layout: ArrayLayout | ColumnLayout) -> bool:
    if isinstance(layout, ColumnLayout):
        return True  # a table has its members in rows or in columns, as the option says
    return layout.member_axis == axis
