"""``pacdiag compare``."""

import argparse
import os
from pathlib import Path
from typing import Any

import pacdiag
from pacdiag.cli import diagnose

_FORMATS = ("text", "json", "csv", "markdown", "latex")
_EXAMPLES = """\
examples:
  pacdiag compare runs/ensemble/test.npz runs/second-order/test.npz
  pacdiag compare 'deep=deep/*.npz' dropout=dropout.npz --format latex
  pacdiag compare deep=deep0.npz deep=deep1.npz swag=swag0.npz swag=swag1.npz

Each argument is one ensemble: a stacked file, a folder, or a quoted pattern.
Give one NAME several times for repetitions, as from different seeds.
"""


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        help="compare ensembles on the same examples",
        usage="%(prog)s [NAME=]PATH [[NAME=]PATH ...] [options]",
        description="Tabulate ensembles, with paired intervals on their differences.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("ensembles", nargs="+", metavar="[NAME=]PATH", help="an ensemble's predictions")
    add("--format", choices=_FORMATS, default="text", help="(default: text)")
    add("--json", action="store_const", const="json", dest="format", help="short for --format json")
    add("--baseline", metavar="NAME", help="what the others are compared with (default: the first)")
    add("--loss", choices=("log", "zero_one", "squared"), help="(default: the first that all have)")
    diagnose.add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from pacdiag.files.formats.paths import short_names

    # A path such as lr=0.1/test.npz is no name.
    pairs = [
        ("", text) if os.path.exists(text) or "=" not in text else text.split("=", 1)
        for text in args.ensembles
    ]
    unnamed = [Path(path) for name, path in pairs if not name]
    names = iter(short_names(unnamed) if unnamed else ())
    ensembles: dict[str, list[pacdiag.Predictions]] = {}
    for name, path in pairs:
        loaded = pacdiag.load(path, **diagnose.reading_options(args))
        ensembles.setdefault(name or next(names), []).append(loaded)
    table = pacdiag.compare(ensembles, baseline=args.baseline, loss=args.loss)
    print(table if args.format == "text" else getattr(table, f"to_{args.format}")().rstrip("\n"))
