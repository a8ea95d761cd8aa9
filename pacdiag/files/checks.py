"""Warnings that the rows of the files are not held out, independent or in one order."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.align import id_keys, is_counter, may_identify
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.tables import Table, folded
from pacdiag.files.roles.sources import Source
from pacdiag.predictions.rows import dependent_rows_warning

#: With fewer different values, two columns may hold the same ones by chance, or be deciles.
_TELLING_VALUES = 12
_TRAINING = {"train", "training"}
_IF_TRAINED = "If the members were trained on them, neither the verdict nor the guarantees hold."


def sample_doubts(sources: Sequence[Source]) -> Iterator[str]:
    """Warn of examples that the members have seen."""
    splits = {source.split for source in sources if source.split}
    if len(splits) > 1:
        raise InputError(
            f"The names say that these predictions are for different examples "
            f"({some(sorted(splits))}). Give those of one held-out set."
        )
    if splits & _TRAINING:
        yield f"The names say that these are training examples. {_IF_TRAINED}"
    for source in sources:
        if usual_names.is_posterior(source.key):
            yield Note(
                "arviz_in_sample",
                "ArviZ's log-likelihoods are usually in-sample: the draws were fitted to these "
                "very observations. If so, neither the verdict nor the guarantees hold.",
            )
        if isinstance(source.file, Table):
            for key in _named(source.file, usual_names.SPLITS):
                found = np.unique(source.file[key].astype(str)).tolist()
                if _TRAINING & set(map(usual_names.split_of, found)):
                    yield f"The column {key!r} marks some rows as training examples. {_IF_TRAINED}"


def dependence_doubts(
    files: Sequence[ArrayFile], id_key: str | None, grouped: bool
) -> Iterator[str]:
    """Warn of rows that are not independent examples."""
    for file in files:
        if not grouped:
            for key in [*id_keys(file, id_key).values(), *_named(file, usual_names.GROUPS)]:
                ids = np.asarray(file[key])
                if 1 < (distinct := len(np.unique(ids))) < len(ids):
                    yield dependent_rows_warning(
                        f"The ids in {key!r} repeat: {count(len(ids), 'row')} have {distinct:,} "
                        "different ones.",
                        column=key,
                    )
        for key in _named(file, usual_names.FOLDS):
            if len(np.unique(np.asarray(file[key]))) > 1:
                yield (
                    f"There is a fold column, {key!r}. Out-of-fold rows come from different "
                    "fits and may repeat, so p-values, intervals and guarantees do not hold."
                )


def _named(file: ArrayFile, usual: Sequence[str]) -> list[str]:
    return [key for key in file if usual_names.plain(key) in usual and not file.is_pickled(key)]


def order_doubts(tables: Sequence[Table], id_key: str | None) -> Iterator[str]:
    """Find an unused column that lists the same values as another table does, in another order.

    The rows of ``tables`` were matched as they stand. Such a column may hold ids or only ranks,
    so it is refused, unless equal ids or labels speak for the positions.
    """
    unused = [key for table in tables for key in table.unused() if not usual_names.is_index(key)]
    if len(tables) < 2 or not unused or id_key == "":
        return
    for (first, key), (other, own) in _reordered_columns(tables):
        if id_key and first.matching(id_key) and other.matching(id_key):
            continue
        problem = (
            f"{first.place(key)} and {other.place(own)} hold the same values in different orders"
        )
        same_name = "" if folded(key) == folded(own) else "give it one name in all tables and "
        advice = (
            f"If that column identifies the examples, {same_name}pass id_key= (--id-key {key!r}). "
            "If the rows are in one order already, pass id_key='' (--id-key '')."
        )
        shared = [name for name in first.used & other.used if not usual_names.is_index(name)]
        shared = [name for name in shared if not is_counter(first.columns[name])]
        if not any(np.array_equal(first.columns[name], other.columns[name]) for name in shared):
            raise InputError(f"{problem}, so their rows may not match. {advice}")
        yield f"{problem}, yet their rows were matched by position. {advice}"
        return


def _reordered_columns(
    tables: Sequence[Table],
) -> Iterator[tuple[tuple[Table, str], tuple[Table, str]]]:
    earliest: dict[int, tuple[Table, list[str]]] = {}
    for table in tables:
        for contents, found in _columns_by_contents(table).items():
            first, known = earliest.setdefault(contents, (table, found))
            pairs = list(product(known, found))
            namesakes = [(a, b) for a, b in pairs if folded(a) == folded(b)]
            differing = [
                (a, b)
                for a, b in namesakes or pairs
                if not np.array_equal(_comparable(first, a), _comparable(table, b))
            ]
            if namesakes or differing == pairs:
                for a, b in differing:
                    if a not in first.used or b not in table.used:
                        yield (first, a), (table, b)


def _columns_by_contents(table: Table) -> dict[int, list[str]]:
    """Group the columns that could tell the rows apart, by a hash of their sorted values."""
    found: dict[int, list[str]] = {}
    for key, column in table.columns.items():
        if usual_names.is_index(key) or (key in table.used and not may_identify(column)):
            continue
        values = np.sort(_comparable(table, key))
        distinct = 1 + np.count_nonzero(values[1:] != values[:-1])
        is_unique = distinct == len(values) and not usual_names.is_usual(key)
        if is_unique or distinct >= _TELLING_VALUES:
            found.setdefault(hash(tuple(values.tolist())), []).append(key)
    return found


def _comparable(table: Table, key: str) -> Array:
    column = table.columns[key]
    return np.nan_to_num(column) if column.dtype.kind == "f" else column
