"""The options of ``pacdiag diagnose`` for input beyond one machine's memory."""

import argparse
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this module's flags."""


def read(args: argparse.Namespace, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the input of `diagnose`, and what it still needs of the weights and the prior.

    ``options`` are those of `pacdiag.load`.
    """
    from pacdiag.inputs.load import load

    return load(args.files, **options), {"weights": args.weights, "prior": args.prior}
