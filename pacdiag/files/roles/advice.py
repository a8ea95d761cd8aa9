"""Options as a refusal quotes them: in Python's spelling, and then in the command's."""

import shlex
from collections.abc import Sequence

_MOST_SHOWN = 12


def option(name: str, value: object) -> str:
    """``option("member_axis", 0)`` is ``"member_axis=0 (--member-axis 0)"``."""
    return f"{name}={value!r} ({_flag(name, str(value))})"


def naming(name: str, keys: Sequence[str]) -> str:
    """Return ``key=`` or ``ignore_key=`` with these columns, or bare if they are too many."""
    if not 0 < len(keys) <= _MOST_SHOWN:
        return f"{name}= (--{name.replace('_', '-')})"
    if len(keys) == 1:
        return option(name, keys[0])
    return f"{name}={list(keys)!r} ({' '.join(_flag(name, key) for key in keys)})"


def listing(classes: Sequence[object]) -> str:
    """Return the ``classes=`` that lists these classes."""
    if len(classes) > _MOST_SHOWN and list(classes) == list(range(1, len(classes) + 1)):
        return f"classes=range(1, {len(classes) + 1}) (--classes 1,...,{len(classes)})"
    if len(classes) > _MOST_SHOWN and list(classes) == list(range(len(classes))):
        return f"classes=range({len(classes)}) (--classes 0,...,{len(classes) - 1})"
    return f"classes={list(classes)!r} ({_flag('classes', ','.join(map(str, classes)))})"


def _flag(name: str, value: str) -> str:
    separator = "=" if value.startswith("-") else " "  # or argparse would take it for a flag
    return f"--{name.replace('_', '-')}{separator}{shlex.quote(value)}"
