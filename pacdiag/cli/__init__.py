"""The ``pacdiag`` command. Each subcommand has a module with `register` and `run`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from pacdiag._errors import InputError, MissingExtra
from pacdiag._version import __version__
from pacdiag._words import printable
from pacdiag.cli import compare, demo, diagnose, train


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    That is 0, 1 if training diverged, 2 for unusable input, or 3 if training is unfinished.
    """
    parser = argparse.ArgumentParser(
        prog="pacdiag",
        description="What is your ensemble worth? From its members' saved predictions: whether a "
        "mixture beats the best of them, why, and what can be guaranteed.",
        epilog="New here? Run `pacdiag demo`. Every command has its own --help.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"pacdiag {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    diagnose.register(commands)
    compare.register(commands)
    train.register(commands)
    demo.register(commands)
    args = parser.parse_args(argv)
    if "run" not in args:
        parser.print_help()
        return 0

    if isinstance(sys.stdout, io.TextIOWrapper):  # a member's name may not fit the encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            status: int | None = args.run(args)
        sys.stdout.flush()
    except (InputError, MissingExtra, FloatingPointError) as error:
        _say(f"error: {error}")
        return 1 if isinstance(error, FloatingPointError) else 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status or 0


def _say(message: str) -> None:
    print(f"pacdiag: {printable(message)}", file=sys.stderr)
