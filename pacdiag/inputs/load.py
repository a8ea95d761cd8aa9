"""``load``: files and DataFrames become one pool of members with one set of labels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from pacdiag._errors import InputError, check_choice
from pacdiag._types import KINDS, Array, Kind
from pacdiag._words import some
from pacdiag.inputs import keys
from pacdiag.inputs.arrays import as_array
from pacdiag.inputs.columns import Wanted, class_values, label_columns, submitted
from pacdiag.inputs.files import ArrayFile
from pacdiag.inputs.inference import check_not_binary_stack
from pacdiag.inputs.joining import agreed, column_order, dependence_doubts
from pacdiag.inputs.labels import read_classes, simplest_labels
from pacdiag.inputs.members import Source, in_class_order, kind_notes, read_masks, read_members
from pacdiag.inputs.predictions import Predictions, assemble
from pacdiag.inputs.rows import is_ignored
from pacdiag.inputs.sources import Sources, is_file, open_sources
from pacdiag.inputs.tables import Table

_MISALIGNED = "Are the rows in a different order for each member?"


class _Labels(NamedTuple):
    """One copy of the labels. Those in several columns of a table have the columns' names."""

    place: str
    values: Array
    names: list[Any] | None = None


def load(
    *files: Any,
    labels: Any = None,
    kind: str | None = None,
    classes: Any = None,
    member_axis: int | None = None,
    groups: Any = None,
    ignore_label: Any = None,
    key: str | Sequence[str] | None = None,
    labels_key: str | Sequence[str] | None = None,
    id_key: str | None = None,
    member_key: str | None = None,
) -> Predictions:
    """Read saved predictions from array files, tables or DataFrames.

    The formats are npy, npz, pt, safetensors, HDF5, ArviZ's NetCDF, CSV and TSV (also gzipped),
    Parquet, JSON Lines and xlsx. A file holds one member or several. Whatever is not given is
    inferred where only one reading fits, and listed in the result's ``notes``; anything ambiguous
    is refused. Nothing is unpickled, and large arrays stay on disk.

    Parameters
    ----------
    *files : path, folder, pattern or DataFrame, or lists or dicts of them
        Patterns and folders are read in natural order (``run2`` before ``run10``). A dict names
        the members.
    labels : path, DataFrame or array, optional
        By default, the labels inside the files, or else a file such as ``labels.npy`` among or
        beside them. All copies must agree.
    kind : {"logits", "probs", "log_likelihoods", "means", "votes"}, optional
        What the numbers are, in every file. Without it, logits and probabilities may be mixed.
    classes : int or list, optional
        The number of classes, or their names in column order.
    member_axis : int, optional
        Says that every array is a stack, with the members along this axis. For a table, 1 says
        that each column is a member.
    groups : str, path or array, optional
        Ids of the rows that belong together, or the column, key or file that holds them.
    ignore_label : optional
        Leave out the examples with this label, such as -100.
    key, labels_key : str or list of str, optional
        The arrays or columns of the predictions and of the labels, if their names are not usual
        ones. Columns may be given as a pattern, such as ``"prob_*"``.
    id_key, member_key : str, optional
        Likewise, the column by which rows are joined, and the one that names each row's member.
        An empty ``member_key`` says that no column does.

    Returns
    -------
    Predictions

    Examples
    --------
    >>> import pacdiag
    >>> from importlib.resources import files
    >>> pacdiag.load(files("pacdiag.demo") / "independent.npz")
    <Predictions: logits of 'seed 0', 'seed 1', 'seed 2', 'seed 3' on 5,000 examples>
    """
    if kind is not None:
        check_choice("kind", kind, KINDS)
    given_kind = cast("Kind | None", kind)
    chosen, labels_keys = _listed(key), _listed(labels_key)

    notes: list[str] = []
    opened = open_sources(files, labels, groups, labels_keys, id_key, member_key, notes)
    if groups is not None:
        groups = _groups(opened, groups, notes)
    sources = list(_sources(opened, given_kind, chosen, labels_keys, notes))
    doubts = [
        *_sample_doubts(sources),
        *dependence_doubts([file for _, file in opened.members], id_key, groups is not None),
    ]
    copies = _label_copies(sources, opened, labels, labels_keys, ignore_label is not None, notes)
    found = _agreed_labels(list(copies), notes)

    truth = None if found is None else simplest_labels(found.values)
    width = found.values.shape[1] if found and found.names else 0
    seen = None if truth is None else np.unique(truth[~is_ignored(truth, ignore_label)])
    wanted = Wanted(chosen, given_kind, read_classes(classes), member_axis, seen, width)
    members = [m for s in sources for m in read_members(s, wanted, truth, len(sources) == 1, notes)]
    members, named = in_class_order(members, wanted, notes)
    if found and found.names:
        named = named or found.names
        truth = _in_order(found, wanted.classes.values or named, notes)
        named = [str(name) for name in named]  # one-hot rows gave indices, not values
    if named and wanted.classes.values is None and wanted.classes.size in (None, len(named)):
        classes = named
    if len(members) == 1 and classes is None and member_axis is None:
        check_not_binary_stack(members[0].values, truth, members[0].place)

    masks = [mask for source in sources for mask in read_masks(source, member_axis)]
    without = [m.name for m in members if m.scales is None]
    if 0 < len(without) < len(members):
        raise InputError(f"Some members have scales, but not {some(without)}. Give all or none.")
    return assemble(
        [m.name for m in members],
        [m.kind for m in members],
        [m.values for m in members],
        truth,
        [m.scales for m in members if m.scales is not None] or None,
        classes,
        list(dict.fromkeys([*kind_notes(members), *notes, *_unused(sources)])),
        doubts,
        out_of_bag=masks or None,
        groups=groups,
        ignore_label=ignore_label,
    )


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def _sources(
    opened: Sources, kind: Kind | None, chosen: list[str], labels_keys: list[str], notes: list[str]
) -> Iterator[Source]:
    for name, file in opened.members:
        if isinstance(file, Table):
            yield Source(file, "", name)
        elif len(found := keys.prediction_keys(file, kind, chosen, labels_keys)) == 1:
            yield Source(file, found[0], name)
        else:
            notes.append(f"Took the arrays {some(found)} of {file.path.name} as members.")
            prefix = f"{name}/" if len(opened.members) > 1 else ""
            for each, short in zip(found, keys.distinctive(found), strict=True):
                yield Source(file, each, prefix + short)


def _sample_doubts(sources: Sequence[Source]) -> Iterator[str]:
    """Warn of examples that the members have seen."""
    splits = {source.split for source in sources if source.split}
    if len(splits) > 1:
        raise InputError(
            f"The names say that these predictions are for different examples "
            f"({some(sorted(splits))}). Give those of one held-out set."
        )
    if splits & {"train", "training"}:
        yield (
            "The names say that these are training examples. If the members were trained on them, "
            "neither the verdict nor the guarantees hold."
        )
    if any(keys.is_posterior(source.key) for source in sources):
        yield (
            "ArviZ's log-likelihoods are usually in-sample: the draws were fitted to these very "
            "observations. If so, neither the verdict nor the guarantees hold."
        )


def _groups(opened: Sources, groups: Any, notes: list[str]) -> Any:
    """Return the ids that ``groups`` holds or names."""
    copies = []
    for file in opened.groups:
        found = [key for key in file if keys.plain(key) in keys.GROUPS]
        found = found or [key for key in file if key not in file.read and not keys.is_index(key)]
        if len(found := found or list(file)) != 1:
            raise InputError(
                f"{file}: which of {some([*file], 20)} holds the groups? Name it 'group'."
            )
        copies.append((file.place(found[0]), as_array(file[found[0]], file.place(found[0]))))
    if not copies and isinstance(groups, str):
        for file in opened:
            for key in file.matching(groups):
                copies.append((file.place(key), as_array(file[key], file.place(key))))
        if not copies:
            file = opened.members[0][1]
            raise InputError(
                f"groups= (--groups) names {groups!r}, which is no file, and no column or array "
                f"of {file}; that has {some([*file], 20)}."
            )
    if not copies:
        return groups
    notes.append(f"Took the groups from {copies[0][0]}.")
    return agreed(copies, "groups", _MISALIGNED)


def _label_copies(
    sources: Sequence[Source],
    opened: Sources,
    labels: Any,
    wanted: list[str],
    may_lack: bool,
    notes: list[str],
) -> Iterator[_Labels]:
    if labels is not None and not is_file(labels):
        yield _Labels("labels=", as_array(labels, "labels"))
    option = "Choose the labels with labels_key= (--labels-key)."
    places: dict[str, tuple[ArrayFile, str]] = {}
    any_found = False
    for source in [*sources, *(Source(file, "", "") for file in opened.labels)]:
        file, only_labels = source.file, not source.name
        if isinstance(file, Table):
            if not only_labels and (only := submitted(file)):
                if labels is None and not opened.labels:
                    raise InputError(
                        f"{file.place(only)}: no column is left for the predictions. If this one "
                        "holds them, give the labels with labels= (--labels)."
                    )
            elif columns := label_columns(file, wanted, only_labels):
                any_found = True
                noun = "column" if len(columns) == 1 else "columns"
                notes.append(f"Took the labels from the {noun} {some([*columns], 10)}.")
                values = [file.labels(key, may_lack) for key in columns]
                if len(values) == 1:
                    yield _Labels(file.place(*columns), values[0])
                else:
                    names = class_values([*columns.values()]) or list(range(len(values)))
                    yield _Labels(str(file), np.column_stack(values), names)
            continue
        if only_labels and len(file) == 1:
            found: str | None = next(iter(file))
        else:
            found = wanted[0] if wanted else source.beside(keys.LABELS, option)
            if only_labels:
                keys.require(file, found or "labels")
        if found is not None and found in file:
            places[file.place(found)] = file, found
    if wanted and labels is None and not (places or any_found):
        keys.require(sources[0].file, wanted[0])
    for place, (file, key) in places.items():
        yield _Labels(place, as_array(file[key], f"{place} (the labels)"))


def _agreed_labels(copies: Sequence[_Labels], notes: list[str]) -> _Labels | None:
    if not copies:
        return None
    names = copies[0].names
    agreed([(c.place, _in_order(c, names, [])) for c in copies], "labels", _MISALIGNED)
    if len(copies) > 1:
        notes.append(f"The {len(copies)} copies of the labels agree.")
    return copies[0]


def _in_order(labels: _Labels, classes: Sequence[Any] | None, notes: list[str]) -> Array:
    """Return the labels, with their columns in the order of the classes if those have names."""
    values = labels.values
    if labels.names and classes:
        if order := column_order(labels.names, classes):
            values = values[:, order]
        else:
            notes.append(
                f"Matched the label columns {some(labels.names)} with {some(classes)} by position."
            )
    return simplest_labels(values)


def _unused(sources: Sequence[Source]) -> Iterator[str]:
    for noun, in_table in ("arrays", False), ("columns", True):
        files = [s.file for s in sources if isinstance(s.file, Table) == in_table]
        unread = [k for file in files for k in file if k not in file.read and not keys.is_index(k)]
        if unread:
            yield f"Did not use the {noun} {some(list(dict.fromkeys(unread)), 10)}."
