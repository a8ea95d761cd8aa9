"""Putting the rows of all files in one order, by their ids."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.tables import Table, folded
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.values import are_whole

MISALIGNED = "Are the rows in a different order for each member?"
_ID_OPTION = "If another column identifies the examples, name it with id_key= (--id-key)."


def split_long(table: Table, member_key: str | None, notes: list[str]) -> dict[str, Table]:
    """Split a table that has a member column into a table a member; others keep the name ""."""
    if member_key is not None:
        found = table.require([member_key] if member_key else [])
    else:
        found = [key for key in table if usual_names.plain(key) in usual_names.MEMBER_COLUMNS]
        found = [key for key in found if may_identify(table.columns[key])]
    varying = [key for key in found if len(np.unique(table[key])) > 1]
    for key in varying:
        table.check_filled(key)
    if not varying:
        return {"": table}
    names, first, which = np.unique(
        _joined([table[key] for key in varying]), return_index=True, return_inverse=True
    )
    check_limit("members", len(names), table)
    if len(names) == table.n_rows and member_key is None:  # such as the seed of each example
        table.used -= set(found)
        return {"": table}
    notes.append(f"Took the members from the column {some(varying)}.")
    rows = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    return {
        str(names[m]): table.take(rows[m], f"{table}, member {str(names[m])!r}")
        for m in np.argsort(first)
    }


def may_identify(column: Array) -> bool:
    return column.dtype.kind == "U" or are_whole(column)


def _joined(columns: Sequence[Array]) -> Array:
    """Return one text a row. Whole floats read as integers, as after a spreadsheet."""
    texts = (
        [f"{x:.17g}" for x in own.tolist()] if own.dtype.kind == "f" else own.astype(str).tolist()
        for own in columns
    )
    return np.array(["/".join(row) for row in zip(*texts, strict=True)])


def id_keys(file: ArrayFile, id_key: str | None) -> dict[str, str]:
    """Return the file's arrays of row ids, by their plain names."""
    if id_key is not None:
        found = file.matching(id_key) if id_key else []
    elif isinstance(file, Table):
        found = [k for k in file if usual_names.is_id(k) and may_identify(file.columns[k])]
    else:
        found = [key for key in file if "/" not in key and usual_names.is_id(key)]
    return {usual_names.plain(key): key for key in found if _is_vector(file, key)}


def _is_vector(file: ArrayFile, key: str) -> bool:
    return not file.is_pickled(key) and len(file.shape(key)) == 1 and file.shape(key)[0] > 1


def _row_ids(files: Sequence[ArrayFile], id_key: str | None) -> tuple[dict[int, Array], str]:
    """Return the ids of each file that has any, and the names of their columns."""
    named = {i: own for i, file in enumerate(files) if (own := id_keys(file, id_key))}
    if not named:
        if id_key is not None:
            raise InputError(f"{files[0]}: there is no {id_key!r}; it has {some([*files[0]], 20)}.")
        return {}, ""
    first = next(iter(named.values()))
    shared = [name for name in first if all(name in own for own in named.values())]
    if not shared and any(len(own) > 1 for own in named.values()):
        raise InputError(
            f"The files have no id column in common; the first has {some([*first.values()])}. "
            "Give it one name in all of them."
        )
    ids = {
        i: _joined([np.asarray(files[i][own[name]]) for name in shared or own])
        for i, own in named.items()
    }
    return ids, some([first[name] for name in shared or first])


def _unnamed_ids(
    files: Sequence[ArrayFile], n_members: int, beside_counter: bool
) -> tuple[dict[int, Array], str]:
    """Find ids under any name, such as ``image``: a column that lists the same rows everywhere.

    ``beside_counter`` says that a counter has an id's name, and yields only to a perfect match.
    """
    tables = {i: file for i, file in enumerate(files) if isinstance(file, Table)}
    if not tables:
        return {}, ""
    lead = next(iter(tables.values()))
    first_columns = {folded(next(iter(table))) for table in tables.values()}
    labelled = all(
        any(usual_names.plain(key) in usual_names.LABELS for key in own) for own in tables.values()
    )
    for key in sorted(lead, key=lambda key: lead.columns[key].dtype.kind != "U"):
        # Whole numbers may be ranks, unless a file of labels has them or labels can check the join.
        in_labels = any(table.matching(key) for i, table in tables.items() if i >= n_members)
        may_be_numbers = folded(key) in first_columns and (labelled or in_labels)
        found = {
            i: own
            for i, table in tables.items()
            for own in table
            if folded(own) == folded(key)
            and _may_name_rows(own, table.columns[own], may_be_numbers)
        }
        ids = {i: _joined([tables[i].columns[own]]) for i, own in found.items()}
        if len(ids) < 2 or _only_count(ids):
            continue
        first, *others = (set(own.tolist()) for own in ids.values())
        if all(
            first <= own if beside_counter else 2 * len(first & own) > len(first) for own in others
        ):
            for i, own in found.items():
                tables[i].used.add(own)
            return ids, repr(key)
    return {}, ""


def _only_count(ids: dict[int, Array]) -> bool:
    first, *others = ids.values()
    return is_counter(first) and all(np.array_equal(own, first) for own in others)


def is_counter(column: Array) -> bool:
    """Say whether a column just numbers the rows as they stand, from 0 or from 1."""
    rows = np.arange(len(column))
    counters = (rows + base for base in (0, 1))
    is_text = column.dtype.kind == "U"
    return any(np.array_equal(column, own.astype(str) if is_text else own) for own in counters)


def _may_name_rows(key: str, column: Array, may_be_numbers: bool = False) -> bool:
    name = usual_names.plain(key)
    is_named = re.fullmatch(r"(.+_)?id_.+|row|key|sample|example|image|img", name) is not None
    is_rank = re.search(r"(^|_)(rank|ranking|order|position|percentile)(_|$)", name) is not None
    is_unusual = (
        not (usual_names.is_usual(key) or usual_names.is_index(key) or is_rank)
        and len(column) >= 10
    )
    is_likely = is_named or (is_unusual and (may_be_numbers or column.dtype.kind == "U"))
    if not (is_likely and may_identify(column)):
        return False
    return len(np.unique(column)) > 0.9 * len(column)


def _ids_elsewhere(files: Sequence[ArrayFile], ids: dict[int, Array]) -> dict[int, Array]:
    """Find the same ids in the other tables' indexes, or in columns of another name."""
    known, found = np.sort(next(iter(ids.values()))), {}
    for i, file in enumerate(files):
        if i in ids or not isinstance(file, Table):
            continue
        for key, column in file.columns.items():
            if usual_names.is_index(key) or _may_name_rows(key, column):
                own = _joined([column])
                if not is_counter(column) and np.array_equal(np.sort(own), known):
                    found[i] = own
                    file.used.add(key)
    return found


def _index_ids(files: Sequence[ArrayFile]) -> dict[int, Array]:
    """Return the saved indexes, as of pandas, if they number the same rows and so can be ids."""
    ids = {}
    for i, file in enumerate(files):
        if found := [key for key in file if usual_names.is_index(key) and _is_vector(file, key)]:
            ids[i] = _joined([np.asarray(file[key]) for key in found])
    distinct = [np.unique(own) for own in ids.values()]
    same = all(np.array_equal(own, distinct[0]) for own in distinct)
    return ids if same and all(len(own) == len(distinct[0]) for own in ids.values()) else {}


def join(
    files: Sequence[ArrayFile], n_members: int, id_key: str | None, notes: list[str]
) -> tuple[list[ArrayFile], set[int]]:
    """Put the rows of all tables in one order, by their ids.

    The files after the first ``n_members`` hold labels or groups, and may list more examples.
    Also return which files were joined, or nothing if all were in one order already.
    """
    if id_key == "":
        return list(files), set()
    ids, column = _row_ids(files, id_key)
    is_named = bool(ids)
    if not is_named:
        ids, column = _index_ids(files), "the index"
    # Equal indexes or counters prove nothing: sorting and then resetting them gives the same.
    are_equal = all(np.array_equal(a, b) for a, b in pairwise(ids.values()))
    if id_key is None and (_only_count(ids) if is_named else are_equal):
        unnamed = _unnamed_ids(files, n_members, is_named)
        ids, column = unnamed if unnamed[0] else (ids, column)
    if ids:
        ids |= _ids_elsewhere(files, ids)
    if not any(i < n_members for i in ids):
        return list(files), set()
    lead = min(ids, key=lambda i: (i >= n_members, isinstance(files[i], Table)))
    joined, moved = list(files), False
    for i, own in ids.items():
        if np.array_equal(own, ids[lead]):
            continue
        file, start = files[i], f"The ids in {files[i]} differ from those in {files[lead]}"
        if not isinstance(file, Table):
            raise InputError(f"{start}. {MISALIGNED}")
        joined[i] = file.take(_positions(own, ids[lead], i >= n_members, f"{start} ({column})"))
        moved |= i < n_members
        notes.append(f"Joined the rows by {column}.")
        if len(own) > len(ids[lead]):
            notes.append(f"Left out {count(len(own) - len(ids[lead]), 'row')} of {file}.")
    return joined, set(ids) if moved else set()


def _positions(own: Array, wanted: Array, may_have_more: bool, start: str) -> Array:
    absent = np.setdiff1d(wanted, own) if may_have_more else np.setxor1d(wanted, own)
    if absent.size:
        raise InputError(
            f"{start}: only one has {some(absent.tolist(), 3)}. Every member must predict the same "
            f"examples. {_ID_OPTION}"
        )
    distinct, first, counts = np.unique(own, return_index=True, return_counts=True)
    if len(distinct) < len(own) or not (may_have_more or len(own) == len(wanted)):
        distinct, counts = np.unique(max(own, wanted, key=len), return_counts=True)
        raise InputError(
            f"{start}, and {distinct[counts.argmax()].item()!r} is repeated, so the rows cannot be "
            f"matched. Save them in one order. {_ID_OPTION}"
        )
    return np.asarray(first[np.searchsorted(distinct, wanted)])
