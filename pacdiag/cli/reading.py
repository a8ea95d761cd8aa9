"""The options of ``pacdiag diagnose`` for input beyond one machine's memory."""

import argparse
import atexit
from typing import Any

from pacdiag._errors import InputError, needing_extra

_CONNECTION_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this module's flags."""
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


def read(args: argparse.Namespace, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the input of `diagnose`, and what it still needs of the weights and the prior.

    ``options`` are those of `pacdiag.load`.
    """
    from pacdiag.files.formats.paths import find_files
    from pacdiag.files.load import load
    from pacdiag.scoring.saving import holds_scores
    from pacdiag.scoring.shards import Shards

    ensemble = {"weights": args.weights, "prior": args.prior}
    if args.scheduler is not None and not args.shards:
        raise InputError("--scheduler spreads shards over a cluster, so it needs --shards.")
    paths = find_files(args.files)
    if any(map(holds_scores, paths)):
        settled = {**options, "prior": args.prior, "scheduler": args.scheduler}
        return _saved(paths, args.shards, settled), ensemble
    if not args.shards:
        return load(args.files, **options), ensemble
    shards = Shards(paths, **options)
    if args.scheduler is not None:
        ensemble["client"] = _connect(args.scheduler)
    return shards, ensemble


def _saved(paths: list[Any], are_shards: bool, settled: dict[str, Any]) -> Any:
    from pacdiag.scoring.scores import Scores, check_joinable
    from pacdiag.scoring.shards import distinct_files

    for name, value in settled.items():
        if value is not None and value is not False:
            raise InputError(
                f"--{name.replace('_', '-')} does not apply to saved scores, which were read and "
                "scored before. Leave it out, or score the predictions again."
            )
    if len(paths) > 1 and not are_shards:
        raise InputError(
            "Saved scores hold a whole ensemble, and cannot be pooled with other files. If the "
            "files hold different examples of one ensemble, pass --shards."
        )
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
            "scheduler, such as tcp://HOST:8786."
        ) from None
    atexit.register(client.close)  # the diagnosis makes further passes through it
    return client
