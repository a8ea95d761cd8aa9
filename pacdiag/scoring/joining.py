"""Joining tables of disjoint examples. A table here is the fields of a `Scores`, by name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.scoring.notes import joined_notes

Table: TypeAlias = Mapping[str, Any]

#: The fields that describe the ensemble and its task, and what messages call them.
_SHARED = {
    "kind": "kind",
    "names": "their members",
    "n_classes": "the number of classes",
    "class_names": "the names of the classes",
    "weights": "weights",
    "prior": "prior",
}


def columns_of(table: Table) -> list[str]:
    """Return the names of the arrays whose last axis runs over the examples."""
    return [
        name
        for name, value in table.items()
        if isinstance(value, np.ndarray) and name not in _SHARED
    ]


def joined(tables: Sequence[Table]) -> dict[str, Any]:
    """Return the table of all their examples, in order, or refuse tables that do not fit."""
    if not tables:
        raise InputError("There are no scores to concatenate.", code="empty_input")
    for index, table in enumerate(tables):
        check_joinable(tables[0], table, f"Scores 0 and {index}", part=index)
    tables = _in_one_numbering(tables)
    n = sum(table["n_examples"] for table in tables)
    whole = {**tables[0], "n_examples": n}
    for name in columns_of(tables[0]):
        whole[name] = np.concatenate([table[name] for table in tables], axis=-1)
    for name in ("notes", "warnings"):
        whole[name] = joined_notes((note for table in tables for note in table[name]), n)
    return whole


def check_joinable(first: Table, other: Table, pair: str, **facts: Any) -> None:
    """Refuse tables that are not of one ensemble on one task. ``pair`` names the two."""

    def refuse(field: str, what: str, sides: Iterable[str]) -> NoReturn:
        raise InputError(
            f"{pair} differ in {what} ({' against '.join(sides)}), and cannot be "
            "joined. All parts need the same members, classes and inputs, in the same order.",
            code="parts_differ",
            field=field,
            **facts,
        )

    both = first, other
    for name, what in _SHARED.items():
        if name == "class_names" and all(map(_has_sorted_names, both)):
            continue  # `_in_one_numbering` reconciles them
        if not np.array_equal(first[name], other[name]):
            refuse(name, what, (some(np.atleast_1d(table[name]).tolist()) for table in both))
    for name in first:
        if (first[name] is None) != (other[name] is None):
            refuse(name, name, ("none" if table[name] is None else "given" for table in both))
    if first["groups"] is not None:
        id_types = ["text" if table["groups"].dtype.kind == "U" else "numbers" for table in both]
        if id_types[0] != id_types[1] and not _are_padded_alike(first["groups"], other["groups"]):
            refuse("groups", "the ids of the groups", id_types)


def _are_padded_alike(ids: Array, other_ids: Array) -> bool:
    """Recognise parts of one series such as 08, 09, 10, whose later ids were read as numbers."""
    texts, numbers = (ids, other_ids) if ids.dtype.kind == "U" else (other_ids, ids)
    padded = np.unique(texts[np.char.startswith(texts, "0")])
    if not (len(padded) and np.char.isdecimal(texts).all()):
        return False
    return len(str(abs(numbers).min())) >= max(map(len, padded))


def _has_sorted_names(table: Table) -> bool:
    """Say whether these are votes numbered as they are by default: by the names seen, sorted."""
    names = table["class_names"]
    return table["kind"] == "votes" and names is not None and list(names) == sorted(names)


def _in_one_numbering(tables: Sequence[Table]) -> Sequence[Table]:
    """Renumber named votes and labels, since each table knows only the names that it has seen."""
    if len({table["class_names"] for table in tables}) == 1:
        return tables
    names = tuple(sorted({name for table in tables for name in table["class_names"]}))
    size = tables[0]["n_classes"]
    if size is not None and len(names) > size:
        raise InputError(
            f"Together, the parts name {len(names):,} classes ({some(names)}), but classes gives "
            f"{size:,}. Give every part the same classes=[...] (--classes).",
            code="class_count",
            given=size,
            found=len(names),
        )
    number_of = {name: number for number, name in enumerate(names)}

    def renumbered(table: Table) -> Table:
        numbers = np.array([number_of[name] for name in table["class_names"]], np.int32)
        return {
            **table,
            "class_names": names,
            "predicted": numbers[table["predicted"]],
            "labels": None if table["labels"] is None else numbers[table["labels"]],
        }

    return [renumbered(table) for table in tables]
