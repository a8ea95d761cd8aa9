"""``Shards``: files that each hold other examples of the same members."""

import dataclasses
import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError, warn, within
from pacdiag._notes import Note, with_code
from pacdiag._words import count, some
from pacdiag.files.find import find_files
from pacdiag.files.formats.objects import SEQUENCE_ID
from pacdiag.files.formats.suffixes import stem_of
from pacdiag.files.load import load
from pacdiag.passes.backends.blocks import Block, Blocks, Members, Runner, bare
from pacdiag.passes.store import stored_members
from pacdiag.predictions.predictions import Predictions
from pacdiag.scoring.saving import holds_scores
from pacdiag.scoring.scores import Scores, check_joinable
from pacdiag.scoring.tabulate import tabulate

#: Two shards with this many labels, all equal, are hardly different examples.
_TELLING_LABELS = 20


class Shards:
    """Files that each hold all members' predictions on other examples.

    Pass them to `score` or `diagnose`, with a ``client`` to have a Dask cluster read them. Nothing
    is read before that, and then one file at a time, as by `load`.

    Parameters
    ----------
    *files : path, folder or pattern, or lists of them
        The shards, in the order of their examples. Patterns and folders are in natural order.
    labels : pattern or list of paths, optional
        A file of labels for each shard, in the same order, if the shards do not hold them.
    **options
        Those of `load`, for every shard. ``groups`` names an array or a column in the shards.

    Examples
    --------
    >>> import pacdiag
    >>> pacdiag.diagnose(pacdiag.Shards("predictions/part-*.npz"))  # doctest: +SKIP
    """

    def __init__(self, *files: Any, labels: Any = None, **options: Any) -> None:
        inspect.signature(load).bind(**options)  # a misspelt option fails here, not on a worker
        groups = options.get("groups")
        if groups is not None and (not isinstance(groups, str) or os.path.isfile(groups)):
            raise InputError(
                "With shards, groups (--groups) must name an array or a column in each shard; one "
                "file or array of ids cannot serve them all.",
                code="bad_option",
                option="groups",
            )
        label_paths = [] if labels is None else distinct_files([labels])
        not_shards = set(label_paths)  # a folder or pattern may take in the labels too
        self._paths = [path for path in distinct_files(files) if path not in not_shards]
        if not self._paths:
            raise InputError("There are no shards: the input is empty.", code="empty_input")
        if labels is not None and len(label_paths) != len(self._paths):
            raise InputError(
                f"labels (--labels) names {count(len(label_paths), 'file')} for "
                f"{count(len(self._paths), 'shard')}. Give a pattern that matches one file for "
                "each shard, or save the labels in the shards.",
                code="label_file_count",
                n_files=len(label_paths),
                n_shards=len(self._paths),
            )
        if labels is None:
            self._options = [options] * len(self._paths)
        else:
            self._options = [{**options, "labels": path} for path in label_paths]

    def __repr__(self) -> str:
        return f"<Shards: {some([path.name for path in self._paths])}>"


def distinct_files(sources: Sequence[Any]) -> list[Path]:
    """Find files by paths that hold in a worker's directory too, and refuse repeats."""
    paths = [Path(os.path.abspath(path)) for path in find_files(sources)]
    seen = set()
    for path in paths:
        status = path.stat()  # the same for every link to a file
        if (identity := (status.st_dev, status.st_ino)) in seen:
            raise InputError(
                f"{path} is given twice, so its examples would count twice. Give it once.",
                code="repeated_file",
                file=str(path),
            )
        seen.add(identity)
    return paths


class _Scored(NamedTuple):
    """What comes back from a shard."""

    table: Scores
    shell: Predictions
    layouts: list[tuple[tuple[int, ...], np.dtype[Any]]]  # of each member's rows
    options: Mapping[str, Any]  # with which it was loaded


def score_shards(shards: Shards, weights: Any, prior: Any, client: Any) -> Scores:
    """Return the joined table. Class scores keep a link to the files, for further passes."""
    runner = Runner(client, uses_dask=client is not None)
    paths = shards._paths
    parts = _scored_alike(shards, weights, prior, runner)
    tables = [part.table for part in parts]
    by_sequence = parts[0].options.get("groups") == SEQUENCE_ID
    if by_sequence and with_code(tables[0].notes, "numbered_sequences"):
        tables = list(_numbered_on(tables))
    label_warnings = _same_labels_warnings(paths, tables)
    scores = Scores.concatenate(tables)
    if client is not None:  # nobody heard the workers' warnings
        for warning in scores.warnings:
            warn(warning)
    for warning in label_warnings:
        warn(warning)
    sentence = f"Joined the examples of {count(len(paths), 'shard')}."
    return dataclasses.replace(
        scores,
        notes=(Note("joined_shards", sentence, n_shards=len(paths)), *scores.notes),
        warnings=(*scores.warnings, *label_warnings),
        _predictions=_link(scores, paths, parts, runner) if scores.kind == "class_scores" else None,
    )


def _scored_alike(shards: Shards, weights: Any, prior: Any, runner: Runner) -> list[_Scored]:
    """Score every shard with its classes in the first one's order, or refuse one that differs."""
    paths = shards._paths
    tasks = [partial(_score, options, weights, prior) for options in shards._options]
    parts = runner.run(list(zip(tasks, paths, strict=True)))
    first = parts[0]
    for i, (path, part) in enumerate(zip(paths, parts, strict=True)):
        pair = f"The shards {paths[0]} and {path}"
        if _is_reordered(part, first):
            options = {**part.options, "classes": first.shell.classes.values}
            (reordered,) = runner.run([(partial(_score, options, weights, prior), path)])
            if not _have_same_likelihoods(part.table, reordered.table):
                raise InputError(
                    f"{pair} list their classes in different orders. List them in the order that "
                    "the labels count with classes= (--classes).",
                    code="class_order",
                    file=str(path),
                )
            parts[i] = part = reordered
        check_joinable(first.table, part.table, pair, file=str(path))
        if _formats(part) != _formats(first):
            raise InputError(
                f"{pair} hold different kinds of scores ({some(_formats(first), 3)} against "
                f"{some(_formats(part), 3)}). Save all alike, and say what they are with "
                "kind= (--kind).",
                code="mixed_kinds",
                file=str(path),
            )
    return parts


def _link(
    scores: Scores, paths: Sequence[Path], parts: Sequence[_Scored], runner: Runner
) -> Predictions:
    """Return predictions that read the shards again when a pass asks for their rows."""
    blocks = []
    for path, part in zip(paths, parts, strict=True):
        size = part.table.n_examples
        blocks.append(Block(partial(_members, part.options, size), path, size))
    shapes = [(scores.n_examples, *row_shape) for row_shape, _ in parts[0].layouts]
    dtypes = [dtype for _, dtype in parts[0].layouts]
    members = stored_members(Blocks(blocks, runner), shapes, dtypes)
    return dataclasses.replace(parts[0].shell, members=members, labels=scores.labels)


def _numbered_on(tables: Sequence[Scores]) -> Iterator[Scores]:
    """`load` numbers each file's sequences from 0, which would join those of different shards."""
    start = 0
    for table in tables:
        assert table.groups is not None
        yield dataclasses.replace(table, groups=table.groups + start)
        start += int(table.groups.max()) + 1


def _is_reordered(part: _Scored, first: _Scored) -> bool:
    order, wanted = part.shell.classes.values or (), first.shell.classes.values or ()
    return first.shell.has_class_scores and order != wanted and set(order) == set(wanted)


def _have_same_likelihoods(before: Scores, after: Scores) -> bool:
    """Labels that name their classes mean the same in any order of the columns. Numbers do not."""
    if before.log_likelihoods is None or after.log_likelihoods is None:
        return True
    return np.allclose(before.log_likelihoods, after.log_likelihoods, atol=1e-5)


def _formats(part: _Scored) -> list[str]:
    pairs = zip(part.shell.kinds, part.layouts, strict=True)
    return [f"{kind} in {count(row[0] if row else 1, 'column')}" for kind, (row, _) in pairs]


def _same_labels_warnings(paths: Sequence[Path], tables: Sequence[Scores]) -> list[Note]:
    """Catch members' files taken for shards, and one file of labels taken for every shard's."""
    first_with: dict[bytes, int] = {}
    for index, table in enumerate(tables):
        if table.labels is None:
            continue
        twin = first_with.setdefault(table.labels.tobytes(), index)
        if twin == index:
            continue
        start = f"The shards {paths[twin]} and {paths[index]} have the very same labels"
        label_files = _label_files(table)
        if label_files and label_files == _label_files(tables[twin]):
            raise InputError(
                f"{start}, from a file beside them. Give a file of labels for each shard with "
                "labels= (--labels), or save the labels in the shards.",
                code="shards_share_labels",
                file=str(paths[index]),
            )
        if table.n_examples >= _TELLING_LABELS:
            sentence = (
                f"{start}. If they hold the same examples, every number that follows is wrong: "
                "read files of different members with pacdiag.load (without --shards)."
            )
            files = str(paths[twin]), str(paths[index])
            return [Note("shards_same_labels", sentence, files=files)]
    return []


def _label_files(table: Scores) -> list[object]:
    return [note.facts["file"] for note in with_code(table.notes, "labels_file")]


def _score(options: Mapping[str, Any], weights: Any, prior: Any, path: Path) -> _Scored:
    try:
        if holds_scores(path):
            raise InputError(
                "These are saved scores. Use Scores.load and Scores.concatenate.",
                code="saved_scores",
            )
        predictions = load(path, **options)
        if predictions.is_multi_label:
            raise InputError(
                "Shards cannot be multi-label. Save and diagnose one label at a time.",
                code="multi_label",
            )
        if predictions.names == (stem_of(path),):  # a lone member is named after its file
            predictions = dataclasses.replace(predictions, names=("0",))
        table = tabulate(predictions, weights, prior)
    except InputError as error:
        if error.facts.get("file") == str(path):
            raise
        raise within(str(path), error, file=str(path)) from None
    layouts = [(member.shape[1:], member.dtype) for member in predictions.members]
    table = dataclasses.replace(table, _predictions=None)
    return _Scored(table, bare(predictions, None), layouts, options)


def _members(options: Mapping[str, Any], size: int, path: Path) -> Members:
    predictions = load(path, **options)
    if predictions.n_examples != size:
        raise InputError(
            f"{path} has changed since it was scored. Score the shards again.",
            code="predictions_changed",
            file=str(path),
        )
    return [member[:] for member in predictions.members]
