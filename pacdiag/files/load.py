"""``load``: files and DataFrames become one pool of members with one set of labels."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from pacdiag._errors import InputError, check_choice
from pacdiag._types import KINDS, Kind
from pacdiag._words import some
from pacdiag.files.checks import dependence_doubts, order_doubts, sample_doubts
from pacdiag.files.find import open_all
from pacdiag.files.formats import usual_names
from pacdiag.files.labels import find_groups, find_labels
from pacdiag.files.members import in_class_order, kind_notes, read_masks, read_members
from pacdiag.files.roles.columns import Wanted
from pacdiag.files.roles.inference import check_not_binary_stack
from pacdiag.files.roles.sources import Source, find_sources
from pacdiag.predictions.assemble import assemble
from pacdiag.predictions.labels import read_classes, simplest_labels
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.rows import is_ignored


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
    Parquet, JSON, JSON Lines and xlsx. A file holds one member or several. Whatever is not given is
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
        An empty name says that there is no such column.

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
    opened = open_all(files, labels, groups, labels_keys, id_key, member_key, notes)
    groups = find_groups(opened, groups, notes)
    sources = list(find_sources(opened.members, given_kind, chosen, labels_keys, notes))
    doubts = [
        *opened.doubts,
        *sample_doubts(sources),
        *dependence_doubts([file for _, file in opened.members], id_key, groups is not None),
    ]
    found = find_labels(sources, opened, labels, labels_keys, ignore_label is not None, notes)

    truth = None if found is None else simplest_labels(found.values)
    width = found.values.shape[1] if found and found.names else 0
    seen = ignored = None
    if truth is not None:
        left_out = is_ignored(truth, ignore_label)
        seen = np.unique(truth[~left_out])
        ignored = np.asarray(left_out.all(axis=1)) if left_out.ndim == 2 else left_out
    wanted = Wanted(chosen, given_kind, read_classes(classes), member_axis, seen, width, ignored)
    members = [m for s in sources for m in read_members(s, wanted, truth, len(sources) == 1, notes)]
    members, named = in_class_order(members, wanted, notes)
    if found and found.names:
        named = named or found.names
        truth = found.in_order(wanted.classes.values or named, notes)
        named = [str(name) for name in named]  # one-hot rows gave indices, not values
    if named and wanted.classes.values is None and wanted.classes.size in (None, len(named)):
        classes = named
    if len(members) == 1 and classes is None and member_axis is None:
        check_not_binary_stack(members[0].values, truth, members[0].place)

    masks = [mask for source in sources for mask in read_masks(source, member_axis)]
    doubts += order_doubts(opened.unmoved, id_key)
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
        list(dict.fromkeys(doubts)),
        out_of_bag=masks or None,
        groups=groups,
        ignore_label=ignore_label,
    )


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def _unused(sources: Sequence[Source]) -> Iterator[str]:
    for noun in "array", "column":
        found = [key for s in sources if s.file.noun == noun for key in s.file.unused()]
        if found := [key for key in dict.fromkeys(found) if not usual_names.is_index(key)]:
            yield f"Did not use the {noun}s {some(found, 10)}."
