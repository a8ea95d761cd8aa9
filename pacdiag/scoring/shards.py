"""``Shards``: files that each hold other examples of the same members."""

import dataclasses
import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError, warn
from pacdiag._notes import with_code
from pacdiag._words import count, some
from pacdiag.files.formats.objects import SEQUENCE_ID
from pacdiag.files.formats.paths import find_files, stem_of
from pacdiag.files.load import load
from pacdiag.passes.backends.blocks import Block, Blocks, Members, Runner, bare
from pacdiag.passes.backends.stores import lazy_members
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
                "file or array of ids cannot serve them all."
            )
        label_paths = [] if labels is None else distinct_files([labels])
        self._paths = [path for path in distinct_files(files) if path not in label_paths]
        if not self._paths:
            raise InputError("There are no shards: the input is empty.")
        if labels is not None and len(label_paths) != len(self._paths):
            raise InputError(
                f"labels (--labels) names {count(len(label_paths), 'file')} for "
                f"{count(len(self._paths), 'shard')}. Give a pattern that matches one file for "
                "each shard, or save the labels in the shards."
            )
        self._options = [{**options, "labels": path} for path in label_paths]
        self._options = self._options or [options] * len(self._paths)

    def __repr__(self) -> str:
        return f"<Shards: {some([path.name for path in self._paths])}>"


def distinct_files(sources: Sequence[Any]) -> list[Path]:
    """Find files by paths that hold in a worker's directory too, and refuse repeats."""
    paths = [Path(os.path.abspath(path)) for path in find_files(sources)]
    seen = set()
    for path in paths:
        if (real := path.resolve()) in seen:
            raise InputError(f"{path} is given twice, so its examples would count twice.")
        seen.add(real)
    return paths


class _Scored(NamedTuple):
    """What comes back from a shard."""

    table: Scores
    shell: Predictions
    layouts: list[tuple[tuple[int, ...], np.dtype[Any]]]  # of each member's rows


def score_shards(shards: Shards, weights: Any, prior: Any, client: Any) -> Scores:
    runner = Runner(client, uses_dask=client is not None)
    paths, options = shards._paths, list(shards._options)
    parts = runner.run(
        [
            (partial(_score, own, weights, prior), path)
            for own, path in zip(options, paths, strict=True)
        ]
    )
    first = parts[0]
    for i, (path, part) in enumerate(zip(paths, parts, strict=True)):
        pair = f"The shards {paths[0]} and {path}"
        if _is_reordered(part, first):
            options[i] = {**options[i], "classes": first.shell.classes.values}
            (parts[i],) = runner.run([(partial(_score, options[i], weights, prior), path)])
            _check_same_reading(part.table, parts[i].table, pair)
            part = parts[i]
        check_joinable(first.table, part.table, pair)
        if _formats(part) != _formats(first):
            raise InputError(
                f"{pair} hold different kinds of scores ({some(_formats(first), 3)} against "
                f"{some(_formats(part), 3)}). Save all alike, and say what they are with "
                "kind= (--kind)."
            )
    tables = [part.table for part in parts]
    if options[0].get("groups") == SEQUENCE_ID and with_code(
        first.table.notes, "numbered_sequences"
    ):
        tables = list(_numbered_on(tables))
    doubts = _label_doubts(paths, tables)
    scores = Scores.concatenate(tables)
    for message in (*(scores.warnings if client else ()), *doubts):  # workers warn unheard
        warn(message)
    scores = dataclasses.replace(
        scores,
        notes=(f"Joined the examples of {count(len(paths), 'shard')}.", *scores.notes),
        warnings=(*scores.warnings, *doubts),
    )
    if scores.kind != "class_scores":
        return scores

    sizes = [part.table.n_examples for part in parts]
    blocks = [
        Block(partial(_members, own, size), path, size)
        for own, path, size in zip(options, paths, sizes, strict=True)
    ]
    shapes = [(scores.n_examples, *row) for row, _ in first.layouts]
    members = lazy_members(Blocks(blocks, runner), shapes, [dtype for _, dtype in first.layouts])
    handle = dataclasses.replace(first.shell, members=members, labels=scores.labels)
    return dataclasses.replace(scores, _predictions=handle)


def _numbered_on(tables: Sequence[Scores]) -> Iterator[Scores]:
    """`load` numbers each file's sequences from 0, which would join those of different shards."""
    start = 0
    for table in tables:
        assert table.groups is not None
        yield dataclasses.replace(table, groups=table.groups + start)
        start += int(table.groups.max()) + 1


def _is_reordered(part: _Scored, first: _Scored) -> bool:
    own, wanted = (each.shell.classes.values or () for each in (part, first))
    return first.shell.has_class_scores and own != wanted and set(own) == set(wanted)


def _check_same_reading(before: Scores, after: Scores, pair: str) -> None:
    """Labels that name their classes mean the same in any order of the columns. Numbers do not."""
    if before.log_likelihoods is None or after.log_likelihoods is None:
        return
    if not np.allclose(before.log_likelihoods, after.log_likelihoods, atol=1e-5):
        raise InputError(
            f"{pair} list their classes in different orders. List them in the order that the "
            "labels count with classes= (--classes)."
        )


def _formats(part: _Scored) -> list[str]:
    pairs = zip(part.shell.kinds, part.layouts, strict=True)
    return [f"{kind} in {count(row[0] if row else 1, 'column')}" for kind, (row, _) in pairs]


def _label_doubts(paths: Sequence[Path], tables: Sequence[Scores]) -> tuple[str, ...]:
    """Catch members' files taken for shards, and one file of labels taken for every shard's."""
    seen: dict[bytes, int] = {}
    for index, table in enumerate(tables):
        if (
            table.labels is None
            or (twin := seen.setdefault(table.labels.tobytes(), index)) == index
        ):
            continue
        start = f"The shards {paths[twin]} and {paths[index]} have the very same labels"
        if set(with_code(table.notes, "labels_file")) & set(tables[twin].notes):
            raise InputError(
                f"{start}, from a file beside them. Give a file of labels for each shard with "
                "labels= (--labels), or save the labels in the shards.",
                code="shards_share_labels",
            )
        if table.n_examples >= _TELLING_LABELS:
            return (
                f"{start}. If they hold the same examples, every number that follows is wrong: "
                "read files of different members with pacdiag.load (without --shards).",
            )
    return ()


def _score(options: Mapping[str, Any], weights: Any, prior: Any, path: Path) -> _Scored:
    try:
        if holds_scores(path):
            raise InputError("These are saved scores. Use Scores.load and Scores.concatenate.")
        predictions = load(path, **options)
        if predictions.is_multi_label:
            raise InputError("Shards cannot be multi-label. Save and diagnose one label at a time.")
        if predictions.names == (stem_of(path),):  # a lone member is named after its file
            predictions = dataclasses.replace(predictions, names=("0",))
        table = tabulate(predictions, weights, prior)
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    layouts = [(member.shape[1:], member.dtype) for member in predictions.members]
    return _Scored(dataclasses.replace(table, _predictions=None), bare(predictions, None), layouts)


def _members(options: Mapping[str, Any], size: int, path: Path) -> Members:
    predictions = load(path, **options)
    if predictions.n_examples != size:
        raise InputError(f"{path} has changed since it was scored. Score the shards again.")
    return [member[:] for member in predictions.members]
