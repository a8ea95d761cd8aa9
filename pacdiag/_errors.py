"""Errors and warnings, and the checks of scalar options."""

import math
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from types import FrameType
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message says where, what was found and what to do.

    Attributes
    ----------
    code : str
        The kind of fault, such as ``"bad_option"``. Unlike the message, it is meant for programs.
    member : str or None
        The name of the member at fault, if there is one.
    row : int or None
        The example at fault, counted from 0, if there is one.
    facts : dict
        Other details, such as the ``option``, ``file``, ``line`` or ``column``.
    """

    #: The message before and after the example's number, where `at_row` wrote it.
    _around_row: tuple[str, str] | None = None

    def __init__(
        self,
        *args: object,
        code: str = "invalid_input",
        member: str | None = None,
        row: int | None = None,
        **facts: Any,
    ) -> None:
        super().__init__(*args)
        self.code, self.member, self.facts = code, member, facts
        self.row = None if row is None else int(row)


class Unavailable(InputError):
    """The input is valid but cannot support this result. A report records the reason."""


class MissingExtra(ImportError):
    """A feature needs packages that the core does not. The message names the extra."""


def at_row(
    subject: str,
    row: int,
    problem: str,
    *,
    code: str,
    member: str | None = None,
    class_index: int | None = None,
    **facts: Any,
) -> InputError:
    """Return the error "<subject>, example <row>: <problem>", which `within` can renumber."""
    before, after = f"{subject}, example ", f": {problem}"
    if class_index is not None:
        after = f", class {class_index}{after}"
        facts["class_index"] = int(class_index)
    error = InputError(f"{before}{row}{after}", code=code, member=member, row=row, **facts)
    error._around_row = before, after
    return error


def within(context: str, error: InputError, *, first_row: int = 0, **facts: Any) -> InputError:
    """Return a part's error as one of the whole: "<context>: <message>", with the same code.

    ``first_row`` is the number, in the whole, of the part's first example.
    """
    row = None if error.row is None else first_row + error.row
    facts = {**error.facts, **facts}
    whole = InputError(
        f"{context}: {error}", code=error.code, member=error.member, row=row, **facts
    )
    if error._around_row is not None:
        before, after = error._around_row
        whole._around_row = f"{context}: {before}", after
        whole.args = (f"{context}: {before}{row}{after}",)
    return whole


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
    warnings.warn(str(message), category, stacklevel=level)


def check_choice(name: str, value: object, choices: Collection[str], *, when: str = "") -> None:
    """``when`` starts the message where the choices depend on something, as in "For votes, "."""
    if not isinstance(value, str) or value not in choices:
        raise _bad_option(name, f"one of {', '.join(map(repr, choices))}", value, when)


def check_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise _bad_option(name, "a number strictly between 0 and 1", value)
    return float(value)


def check_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise _bad_option(name, "a positive number", value)
    return float(value)


def check_not_negative(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise _bad_option(name, "a number, at least 0", value)
    return float(value)


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise _bad_option(name, f"a whole number, at least {least}", value)
    return int(value)


def check_seed(seed: object) -> None:
    """Refuse text, fractions and negative numbers. NumPy's generators and None pass."""
    if isinstance(seed, str | Real):
        check_count("seed", seed, 0)


def _bad_option(name: str, wanted: str, value: object, when: str = "") -> InputError:
    message = f"{when}{name} must be {wanted}; got {value!r}."
    return InputError(message, code="bad_option", option=name)
