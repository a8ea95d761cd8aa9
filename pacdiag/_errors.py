"""Errors and warnings, and the checks of scalar options."""

import math
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from types import FrameType


class InputError(ValueError):
    """The input cannot be used. The message says where, what was found and what to do."""


class Unavailable(InputError):
    """The input is valid but cannot support this result. A report records the reason."""


class MissingExtra(ImportError):
    """A feature needs packages that the core does not. The message names the extra."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs {error.name}, which comes with the extra {extra!r}. In a clone of "
            f'pacdiag, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the first line outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must be a number strictly between 0 and 1; got {value!r}.")
    return float(value)


def check_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number; got {value!r}.")
    return float(value)


def check_not_negative(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a number, at least 0; got {value!r}.")
    return float(value)


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def check_version(version: object, newest: int, what: str) -> None:
    """Refuse a stored format that this release cannot read."""
    if type(version) is not int or version < 1:
        raise InputError(f"This is not a pacdiag {what}: it has no valid format_version.")
    if version > newest:
        raise InputError(
            f"This {what} has format version {version}, and this pacdiag reads up to {newest}. "
            "Upgrade pacdiag."
        )
