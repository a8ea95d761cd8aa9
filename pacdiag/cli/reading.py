"""The flags that say how to read predictions, and the reading, for every command that needs it.

The library is imported only once a command reads, so that ``--help`` is quick.
"""

import argparse
import atexit
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError, needing_extra
from pacdiag._kinds import KINDS

_LOAD_OPTIONS = (
    "labels", "kind", "classes", "member_axis", "groups", "ignore_label", "key", "labels_key",
    "id_key", "member_key", "encoding",
)  # fmt: skip
_CONNECTION_SECONDS = 10
_NOT_POOLED = "Saved scores hold a whole ensemble, and cannot be pooled with other files."


def add_load_flags(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each option of `pacdiag.load`."""
    add = parser.add_argument_group("reading the files (inferred where unambiguous)").add_argument
    add("--labels", metavar="FILE", help="the labels, if the files do not hold them")
    add("--kind", choices=KINDS, metavar="KIND", help=f"what the numbers are: {', '.join(KINDS)}")
    add(
        "--classes",
        type=_classes,
        metavar="K|A,B,...",
        help="the number of classes, or their names in column order; 1,...,10 is a range",
    )
    add(
        "--member-axis",
        type=int,
        metavar="AXIS",
        help="the axis of a stack that holds the members; 1 for a table with a column a member",
    )
    add(
        "--groups",
        metavar="KEY|FILE",
        help="ids of rows that depend on each other, such as a patient's images",
    )
    add("--ignore-label", type=_label, metavar="LABEL", help="leave out its examples, as for -100")
    add(
        "--key",
        action="append",
        help="the predictions' array or column; may be repeated, or a pattern such as 'prob_*'",
    )
    add("--labels-key", action="append", metavar="KEY", help="the labels' array or column")
    add("--id-key", metavar="KEY", help="the column by which rows are joined; '' for none")
    add("--member-key", metavar="KEY", help="the column that names each row's member")
    add("--encoding", metavar="NAME", help="of the text files, if not Unicode, such as cp1251")


def add_shard_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags for an ensemble whose examples are spread over several files."""
    add = parser.add_argument_group("large inputs").add_argument
    add(
        "--shards",
        action="store_true",
        help="each file holds all members on other examples, not another member",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="score the shards on this Dask cluster, whose workers must see the same paths",
    )


def read_ensemble(args: argparse.Namespace) -> tuple[Any, Any]:
    """Return the one ensemble in ``args.files``, and the Dask client that will score it, if any.

    The ensemble is `Predictions`, `Shards` or saved `Scores`. The command must have both sets of
    flags, and ``--prior``.
    """
    from pacdiag.files.load import load
    from pacdiag.scoring.shards import Shards

    if args.scheduler is not None and not args.shards:
        raise InputError(
            "--scheduler spreads shards over a cluster, so it needs --shards.",
            code="inapplicable_option",
            option="scheduler",
        )
    options = _load_options(args)
    paths, are_scores = _find(args.files)
    if are_scores:
        _refuse_for_saved_scores({**options, "prior": args.prior, "scheduler": args.scheduler})
        if not args.shards:
            advice = "If the files hold different examples of one ensemble, pass --shards."
            _check_one_file(paths, advice)
        return _saved_scores(paths), None
    if not args.shards:
        return load(args.files, **options), None
    return Shards(paths, **options), None if args.scheduler is None else _connect(args.scheduler)


def read_ensembles(sources: Sequence[str], args: argparse.Namespace) -> list[Any]:
    """Return the `Predictions` or saved `Scores` in each file, folder or pattern.

    The flags of `add_load_flags` apply to the predictions, and are refused if there are none.
    """
    from pacdiag.files.load import load

    options, searches = _load_options(args), [_find([source]) for source in sources]
    if all(are_scores for _, are_scores in searches):
        _refuse_for_saved_scores(options)
    ensembles = []
    for source, (paths, are_scores) in zip(sources, searches, strict=True):
        if are_scores:
            _check_one_file(paths, "Give each file as an argument of its own.")
            ensembles.append(_saved_scores(paths))
        else:
            ensembles.append(load(source, **options))
    return ensembles


def _load_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _LOAD_OPTIONS}


def _find(sources: Sequence[str]) -> tuple[list[Path], bool]:
    """Return the files, and whether any of them holds saved scores."""
    from pacdiag.files.find import find_files
    from pacdiag.scoring.saving import holds_scores

    paths = find_files(sources)
    return paths, any(map(holds_scores, paths))


def _refuse_for_saved_scores(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"--{name.replace('_', '-')} does not apply to saved scores, which were read and "
                "scored before. Leave it out, or score the predictions again.",
                code="inapplicable_option",
                option=name,
            )


def _check_one_file(paths: Sequence[Path], advice: str) -> None:
    if len(paths) > 1:
        raise InputError(f"{_NOT_POOLED} {advice}", code="saved_scores")


def _saved_scores(paths: Sequence[Path]) -> Any:
    """Load saved scores, and join them if they are shards."""
    from pacdiag.scoring.scores import Scores, check_joinable
    from pacdiag.scoring.shards import distinct_files

    tables = [Scores.load(path) for path in distinct_files(paths)]
    for path, table in zip(paths, tables, strict=True):
        check_joinable(tables[0], table, f"The shards {paths[0]} and {path}")
    return tables[0] if len(tables) == 1 else Scores.concatenate(tables)


def _connect(address: str) -> Any:
    with needing_extra("dask"):
        from distributed import Client
    try:
        client = Client(address, timeout=_CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: cannot connect ({error}). Give the address of a running Dask "
            "scheduler, such as tcp://HOST:8786.",
            code="no_scheduler",
            option="scheduler",
        ) from None
    atexit.register(client.close)  # the diagnosis makes further passes through it
    return client


def _label(text: str) -> int | float | str:
    for convert in int, float:
        with suppress(ValueError):
            return convert(text)
    return text


def _classes(text: str) -> int | list[int] | list[str]:
    if span := re.fullmatch(r"(-?[0-9]{1,7}), *\.\.\., *([0-9]{1,7})", text):
        return list(range(int(span[1]), int(span[2]) + 1))
    parts = [part.strip() for part in text.split(",")]
    try:
        numbers = [int(part) for part in parts]
    except ValueError:
        return parts
    return numbers[0] if len(numbers) == 1 else numbers
