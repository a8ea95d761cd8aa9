"""``pacdiag diagnose``."""

import argparse
import re
from contextlib import suppress
from typing import Any

from pacdiag._errors import InputError
from pacdiag._types import KINDS
from pacdiag.cli import reading

_DESCRIPTION = """\
Say whether a mixture of your models beats the best of them, why, and what can be
guaranteed. The predictions must be on examples that played no part in training or
choosing the models, in the same order for every model.
"""
_LOAD_OPTIONS = (
    "labels", "kind", "classes", "member_axis", "groups", "ignore_label", "key", "labels_key",
    "id_key", "member_key",
)  # fmt: skip
_EXAMPLES = """\
examples:
  pacdiag diagnose runs/*/test.npz                  a file a model, labels inside
  pacdiag diagnose logits.npy --labels y.npy        [members, examples, classes]
  pacdiag diagnose a.npz b.npz --weights 0.7,0.3 --json > report.json
  pacdiag diagnose 'runs/*/predictions.csv'         tables, joined by their id column

to save a model's predictions:
  numpy.savez("test.npz", logits=logits, labels=labels)

The exit status is 0, or 2 if the input cannot be used.
"""


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "diagnose",
        help="diagnose an ensemble from saved predictions",
        usage="%(prog)s FILE [FILE ...] [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a file with one member or several (npy, npz, pt, safetensors, HDF5, ArviZ NetCDF, "
        "CSV, TSV, Parquet, JSON, JSON Lines, xlsx); or a folder or pattern",
    )
    parser.add_argument("--json", action="store_true", help="print every number as JSON")
    parser.add_argument("--html", metavar="OUT", help="also write a page with figures")

    add_reading_arguments(parser)

    add = parser.add_argument_group("the ensemble").add_argument
    add("--weights", type=_numbers, metavar="W,W,...", help="one a member (default: the prior)")
    add("--prior", type=_numbers, metavar="P,P,...", help="chosen in advance (default: uniform)")
    add(
        "--weights-fixed",
        action="store_true",
        help="the weights were chosen without these examples, which allows a tighter guarantee",
    )

    add = parser.add_argument_group("statistics").add_argument
    for flag, default, meaning in (
        ("--alpha", 0.05, "accepted probability of a false 'combination' verdict"),
        ("--tolerance", 0.01, "gain that counts as none: nats, or a share of the squared error"),
        ("--delta", 0.05, "accepted probability that a guarantee fails"),
    ):
        add(flag, type=float, default=default, metavar="X", help=f"{meaning} (default: {default})")
    reading.add_arguments(parser)


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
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


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _LOAD_OPTIONS}


def run(args: argparse.Namespace) -> None:
    from pacdiag.report.diagnose import diagnose

    if args.html and not args.html.lower().endswith((".html", ".htm")):
        raise InputError(f"--html takes the page to write, ending in .html; got {args.html!r}.")
    data, ensemble = reading.read(args, reading_options(args))
    report = diagnose(
        data,
        **ensemble,
        weights_fixed=args.weights_fixed,
        alpha=args.alpha,
        tolerance=args.tolerance,
        delta=args.delta,
    )
    print(report.to_json() if args.json else report)
    if args.html:
        report.to_html(args.html)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0.7,0.3") from None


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
