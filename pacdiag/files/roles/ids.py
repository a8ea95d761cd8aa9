"""Which columns or arrays name the rows, and which name each row's member."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.cells import folded
from pacdiag.files.formats.column import Column
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.given import Options

_ID_NAME = re.compile(r"(.+_)?id_.+|row|key|sample|example|image|img")
_RANK_NAME = re.compile(r"(^|_)(rank|ranking|order|position|percentile)(_|$)")
_STEP_NAME = re.compile(
    r"(token_|word_)?(pos|position|offset|number)|t|step|time|timestamp|date|ds|cutoff|horizon"
)
_EXACT_FLOATS = 2**53
_LEAST_MEMBER_ROWS = 10


@dataclass(frozen=True, eq=False)
class Ids:
    """The columns that name the rows, by the position of their file. Files without are absent.

    ``title`` is what messages call them.
    """

    keys: Mapping[int, Sequence[str]] = field(default_factory=dict)
    columns: Mapping[int, Sequence[Column]] = field(default_factory=dict)
    title: str = ""

    @classmethod
    def of(cls, files: Sequence[ArrayFile], keys: Mapping[int, Sequence[str]], title: str) -> "Ids":
        columns = {i: [files[i].column(key) for key in keys[i]] for i in keys}
        return cls(keys, columns, title)

    @cached_property
    def values(self) -> dict[int, Array]:
        """One id per row, comparable between the files: all integers, or all strings."""
        as_ids = {i: [column.as_ids() for column in self.columns[i]] for i in self.columns}
        if all(len(columns) == 1 and _are_integers(columns[0]) for columns in as_ids.values()):
            return {i: column.values.astype(np.int64) for i, (column,) in as_ids.items()}
        levels = zip(*as_ids.values(), strict=True)
        has_text = [any(column.is_text for column in copies) for copies in levels]
        return {
            i: row_names(list(map(_beside, columns, has_text))) for i, columns in as_ids.items()
        }

    @property
    def are_equal(self) -> bool:
        if len(self.columns) < 2:
            return True
        return all(np.array_equal(*pair) for pair in pairwise(self.values.values()))

    @property
    def only_count(self) -> bool:
        """Whether the ids just number the rows as they stand, in every file."""
        first = next(iter(self.columns.values()))
        return len(first) == 1 and is_counter(first[0]) and self.are_equal


def may_identify(column: Column) -> bool:
    return not column.has_fractions


def _are_integers(column: Column) -> bool:
    if column.numbers is None or column.numbers.dtype.kind == "b":
        return False
    if column.numbers.dtype.kind == "i":
        return True
    return not column.has_fractions and bool((abs(column.numbers) < _EXACT_FLOATS).all())


def _beside(column: Column, has_text_copy: bool) -> Column:
    """Where one file's ids are text, integers in another keep their zeros: 01 is not its 1."""
    return column.as_text() if has_text_copy and column.values.dtype.kind == "i" else column


def row_names(columns: Sequence[Column]) -> Array:
    """Return one string per row. Whole floats read as integers, as after a spreadsheet."""
    parts = []
    for column in columns:
        if column.numbers is None:
            parts.append(column.values)
        else:
            spell = "{:.17g}".format if column.numbers.dtype.kind == "f" else str
            parts.append(np.array(list(map(spell, column.numbers.tolist())), dtype=object))
    if len(parts) == 1:
        return parts[0]
    return np.array(["/".join(row) for row in zip(*parts, strict=True)], dtype=object)


def is_counter(column: Column) -> bool:
    """Say whether a column just numbers the rows as they stand, from 0 or from 1."""
    numbers = column.numbers
    if numbers is None or numbers[0] not in (0, 1):
        return False
    return np.array_equal(numbers, np.arange(len(numbers)) + int(numbers[0]))


def member_keys(table: Table, member_key: str | None) -> list[str]:
    """Return the columns that may name each row's member."""
    if member_key is not None:
        return table.require([member_key] if member_key else [])
    named = [key for key in table if usual_names.plain(key) in usual_names.MEMBER_COLUMNS]
    return [key for key in named if _may_name_members(table.columns[key])]


def _may_name_members(column: Column) -> bool:
    """Fractions are a model's predictions, unless a few, such as 1.9 and 1.10, share the rows."""
    if may_identify(column):
        return True
    sizes = np.bincount(column.text.codes)
    return column.is_written and bool(sizes.min() == sizes.max() >= _LEAST_MEMBER_ROWS)


def _may_be_named_id(key: str, column: Column) -> bool:
    """An id may look like a fraction, as 1.10 does. Under a name like heat_index, it is one."""
    if may_identify(column):
        return True
    is_id_by_name = usual_names.plain(key).rpartition("_")[2] == "id"
    return is_id_by_name and column.is_written and column.as_ids().n_distinct == column.n_rows


def named_id_keys(file: ArrayFile, options: Options) -> dict[str, str]:
    """Return the keys that the user or their names say are ids, by their plain names."""
    if options.id_key is not None:
        keys = file.matching(options.id_key) if options.id_key else []
    elif isinstance(file, Table):
        keys = [k for k in file if usual_names.is_id(k) and _may_be_named_id(k, file.columns[k])]
        if options.member_key:  # such as learner_id
            keys = [key for key in keys if key not in file.matching(options.member_key)]
    else:
        keys = [key for key in file if "/" not in key and usual_names.is_id(key)]
    return {usual_names.plain(key): key for key in keys if _is_vector(file, key)}


def _is_vector(file: ArrayFile, key: str) -> bool:
    return not file.is_pickled(key) and len(file.shape(key)) == 1 and file.shape(key)[0] > 1


def find_ids(files: Sequence[ArrayFile], n_members: int, options: Options) -> Ids:
    """Return the ids by which to join the files. Those after ``n_members`` hold no predictions."""
    id_key = options.id_key
    if id_key == "":
        return Ids()
    named = _named_ids(files, options)
    ids = named if named.keys else _index_ids(files)
    # Equal indexes or counters prove nothing: sorting and then resetting them gives the same.
    if id_key is None and (ids.only_count if named.keys else ids.are_equal):
        ids = _unnamed_ids(files, n_members, beside_counter=bool(named.keys)) or ids
    if ids.keys and (elsewhere := _same_ids_elsewhere(files, ids)):
        return Ids.of(files, {**ids.keys, **elsewhere}, ids.title)
    return ids


def _named_ids(files: Sequence[ArrayFile], options: Options) -> Ids:
    id_key = options.id_key
    named = {i: keys for i, file in enumerate(files) if (keys := named_id_keys(file, options))}
    if not named:
        if id_key is not None:
            raise InputError(
                f"{files[0]}: there is no {id_key!r}; it has {some([*files[0]], 20)}.",
                code="no_such_key",
                file=str(files[0].path),
                key=id_key,
            )
        return Ids()
    first = next(iter(named.values()))
    shared = [name for name in first if all(name in keys for keys in named.values())]
    if not shared and any(len(keys) > 1 for keys in named.values()):
        raise InputError(
            f"The files have no id column in common; the first has {some([*first.values()])}. "
            "Give it one name in all of them, or name one file's with id_key= (--id-key).",
            code="no_shared_ids",
        )
    chosen = {i: [keys[name] for name in shared or keys] for i, keys in named.items()}
    ids = Ids.of(files, chosen, some([first[name] for name in shared or first]))
    return _with_steps(files, ids) if id_key is None else ids


def _with_steps(files: Sequence[ArrayFile], ids: Ids) -> Ids:
    """Add a token's position or a forecast's date, if ids repeat and the rows need that to join."""
    lead = next(iter(ids.keys))
    steps = [
        key
        for key in files[lead]
        if _STEP_NAME.fullmatch(usual_names.plain(key))
        and all(isinstance(files[i], Table) and key in files[i] for i in ids.keys)
    ]
    if not steps or len(ids.keys) < 2 or len(set(ids.values[lead])) == len(ids.values[lead]):
        return ids
    keys = {i: [*own, *steps] for i, own in ids.keys.items()}
    longer = Ids.of(files, keys, some(keys[lead]))
    rows = set(longer.values[lead])
    is_unique = len(rows) == len(longer.values[lead])
    do_match = is_unique and all(rows <= set(own) for own in longer.values.values())
    return longer if do_match and not longer.are_equal else ids


def _index_ids(files: Sequence[ArrayFile]) -> Ids:
    """Return the saved indexes, as of pandas, if they number the same rows and so can be ids."""
    keys = {}
    for i, file in enumerate(files):
        if levels := [key for key in file if usual_names.is_index(key) and _is_vector(file, key)]:
            keys[i] = levels
    if len({len(levels) for levels in keys.values()}) != 1:
        return Ids()
    ids = Ids.of(files, keys, "the index")
    if ids.only_count:
        return ids
    first = set(next(iter(ids.values.values())).tolist())
    are_same_rows = all(
        len(values) == len(first) and set(values.tolist()) == first
        for values in ids.values.values()
    )
    return ids if are_same_rows else Ids()


def _unnamed_ids(files: Sequence[ArrayFile], n_members: int, beside_counter: bool) -> Ids | None:
    """Find ids under any name, such as ``image``: a column that lists the same rows everywhere.

    ``beside_counter`` says that a counter has an id's name, and yields only to a perfect match.
    """
    tables = {i: file for i, file in enumerate(files) if isinstance(file, Table)}
    if len(tables) < 2:
        return None
    lead = next(iter(tables.values()))
    first_columns = {folded(next(iter(table))) for table in tables.values()}
    all_have_labels = all(any(map(usual_names.is_label, table)) for table in tables.values())
    in_label_files = {folded(key) for i in tables if i >= n_members for key in tables[i]}
    for lead_key in sorted(lead, key=lambda key: not lead.columns[key].is_text):
        name = folded(lead_key)
        # Whole numbers may be ranks, unless a file of labels has them or labels can check the join.
        may_be_numbers = name in first_columns and (all_have_labels or name in in_label_files)
        keys = {
            i: [key]
            for i, table in tables.items()
            for key in table.by_folded_name.get(name, ())
            if may_name_rows(key, table.columns[key], may_be_numbers)
        }
        ids = Ids.of(files, keys, repr(lead_key))
        if len(keys) < 2 or ids.only_count:
            continue
        if ids.are_equal:
            return ids
        first, *others = (set(values.tolist()) for values in ids.values.values())
        if beside_counter:
            do_match = all(first <= other for other in others)
        else:
            do_match = all(2 * len(first & other) > len(first) for other in others)
        if do_match:
            return ids
    return None


def may_name_rows(key: str, column: Column, may_be_numbers: bool = False) -> bool:
    if not may_identify(column):
        return False
    name = usual_names.plain(key)
    if not _ID_NAME.fullmatch(name):
        is_other = usual_names.is_usual(key) or usual_names.is_index(key) or _RANK_NAME.search(name)
        if is_other or column.n_rows < 10 or not (may_be_numbers or column.is_text):
            return False
    return column.n_distinct > 0.9 * column.n_rows


def _same_ids_elsewhere(files: Sequence[ArrayFile], ids: Ids) -> dict[int, list[str]]:
    """Find the same ids in the other tables' indexes, or in columns of another name."""
    lead = next(iter(ids.keys))
    keys: dict[int, list[str]] = {}
    if len(ids.keys[lead]) > 1:
        return keys
    for i, file in enumerate(files):
        if i in ids.keys or not isinstance(file, Table):
            continue
        for key, column in file.columns.items():
            is_named = usual_names.is_index(key) or usual_names.is_id(key)
            if (is_named or may_name_rows(key, column)) and not is_counter(column):
                pair = Ids(columns={lead: ids.columns[lead], i: [column]}).values
                if np.array_equal(np.sort(pair[lead]), np.sort(pair[i])):
                    keys[i] = [key]
    return keys
