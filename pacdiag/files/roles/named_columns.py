"""The columns that ``key=`` names, with the member and the class that it gives each."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pacdiag._errors import InputError
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.table import Table

_FIELD = re.compile(r"(\{member\}|\{class\}|\*)")


class Cell(NamedTuple):
    """A column, and the parts of its name that are its member and its class, if any."""

    key: str
    member: str
    name: str


def spelled_out(members: Mapping[str, str | Sequence[str]]) -> tuple[str, ...]:
    """Return ``key={"rf": ["a", "b"]}`` as the command spells it: ``rf=a`` and ``rf=b``."""
    return tuple(
        f"{member}={key}"
        for member, keys in members.items()
        for key in ([keys] if isinstance(keys, str) else keys)
    )


def plain_keys(table: Table, free: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Return the columns of some names or patterns. A pattern passes over ids and labels."""
    keys, are_free = [], {key for key in free if not usual_names.is_index(key)}
    for one in wanted:
        matches = table.require([one])
        keys += [key for key in matches if key in are_free] or matches
    return list(dict.fromkeys(keys))


def assigns_roles(table: Table, wanted: Sequence[str]) -> bool:
    """Say whether ``key=`` has a template such as ``{member}_p{class}``, or ``rf=a,b,c``."""
    return any(
        re.search(r"\{member\}|\{class\}|.=.", one) and not table.matching(one) for one in wanted
    )


def named_members(
    table: Table, free: Sequence[str], wanted: Sequence[str], classes: Sequence[str]
) -> dict[str, list[Cell]]:
    """Return the columns of each member. The known ``classes`` help to split names in two.

    A template without ``{member}`` is one member, as is a plain name beside templates.
    """
    members: dict[str, list[Cell]] = {}
    for one in wanted:
        member, columns = "", one
        if not _matches(table, free, one, classes) and "=" in one:
            member, _, columns = one.partition("=")
        parts = [columns] if _matches(table, free, columns, classes) else columns.split(",")
        for part in parts:
            if not (cells := _matches(table, free, part.strip(), classes)):
                table.require([part])
            for cell in cells:
                default = part.replace("{class}", "").strip(" _.-") if cell.name else cell.key
                name = member or cell.member or default or "0"
                members.setdefault(name, []).append(cell)
    if len(set(map(len, members.values()))) > 1:
        sizes = [f"{name}: {len(cells)}" for name, cells in members.items()]
        raise InputError(
            f"{table}: key= (--key) gives the members different numbers of columns ({some(sizes)})"
            ". List each member's columns, as in key=['rf=a,b', 'knn=c,d'] (--key rf=a,b --key "
            "knn=c,d).",
            code="uneven_members",
            file=str(table.path),
        )
    return members


def _matches(table: Table, free: Sequence[str], wanted: str, classes: Sequence[str]) -> list[Cell]:
    if "{member}" not in wanted and "{class}" not in wanted:
        keys = plain_keys(table, free, [wanted]) if table.matching(wanted) else []
        return [Cell(key, "", "") for key in keys]
    # In `random_forest_big_cat`, only the known classes say where the member's name ends.
    known = "|".join(map(re.escape, sorted(classes, key=len, reverse=True)))
    patterns = [_pattern(wanted, ".+?", known)] if known else []
    patterns.append(_pattern(wanted, ".+", ".+?"))
    cells = []
    for key in free:
        match = next(filter(None, (pattern.fullmatch(key) for pattern in patterns)), None)
        column = table.columns[key]
        if match and (column.holds_numbers or not column.is_text):
            fields = match.groupdict()
            cells.append(Cell(key, fields.get("member", ""), fields.get("name", "")))
    return cells


def _pattern(template: str, member: str, name: str) -> re.Pattern[str]:
    fields = {"{member}": f"(?P<member>{member})", "{class}": f"(?P<name>{name})", "*": ".*"}
    parts = _FIELD.split(template)
    if max(parts.count("{member}"), parts.count("{class}")) > 1:
        raise InputError(
            f"key= (--key) may hold {{member}} and {{class}} once each; got {template!r}.",
            code="bad_option",
            option="key",
        )
    return re.compile("".join(fields.get(part) or re.escape(part) for part in parts), re.IGNORECASE)
