"""``pacdiag diagnose``."""

import argparse
from typing import Any

from pacdiag._errors import InputError
from pacdiag.cli import reading

_DESCRIPTION = """\
Say whether a mixture of your models beats the best of them, why, and what can be
guaranteed. The predictions must be on examples that played no part in training or
choosing the models, in the same order for every model.
"""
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

    reading.add_load_flags(parser)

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
    reading.add_shard_flags(parser)


def run(args: argparse.Namespace) -> None:
    from pacdiag.report.diagnose import diagnose

    if args.html and not args.html.lower().endswith((".html", ".htm")):
        raise InputError(
            f"--html takes the page to write, ending in .html; got {args.html!r}.",
            code="bad_option",
            option="html",
        )
    predictions, client = reading.read_ensemble(args)
    report = diagnose(
        predictions,
        weights=args.weights,
        prior=args.prior,
        client=client,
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
