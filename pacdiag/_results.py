"""What all results share: immutability, a printout, and a strict JSON form."""

import dataclasses
import json
import math
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Floats, read_only
from pacdiag._words import number, printable


class Interval(NamedTuple):
    """A confidence interval: asymptotic, unless its result says otherwise."""

    low: float
    high: float

    def __str__(self) -> str:
        near, far = sorted(map(abs, self))
        show = "{:.4f}".format if near >= 1e-4 and 1e-3 <= far < 1e6 else number  # both alike
        return f"[{show(self.low)}, {show(self.high)}]"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A frozen record. The interval of a field ``x`` is the field ``x_interval``."""

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value))
            elif isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for strict JSON: infinity is ``"inf"`` and undefined is None."""
        return {name: _plain(value) for name, value in vars(self).items() if name[0] != "_"}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result) or type(other) is not type(self):
            return NotImplemented
        return self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        values = vars(self)
        names = [name for name in values if not name.endswith("_interval")]
        width = max(map(len, names))
        lines = [type(self).__name__]
        for name in names:
            shown = f"{_shown(values[name])}  {values.get(name + '_interval') or ''}"
            indented = shown.rstrip().replace("\n", "\n" + " " * (width + 4))
            lines.append(f"  {name:>{width}}: {indented}")
        return "\n".join(lines)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return number(value)
    if isinstance(value, np.ndarray):
        return np.array2string(value, threshold=20, formatter={"all": _shown})
    return printable(value) if isinstance(value, str) else str(value)


def _plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | tuple | list):
        return [
            _plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)
        ]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    return str(value) if isinstance(value, Note) else value


def from_plain(kind: Any, value: Any, path: str) -> Any:
    """Undo ``to_dict``, led by the annotation ``kind``; ``path`` names the place in errors."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):  # always `X | None`
        return None if value is None else from_plain(args[0], value, path)
    if isinstance(value, list):
        item_kind = args[0] if origin is tuple else float
        if origin is tuple or kind == Floats or (kind is Interval and len(value) == 2):
            items = [from_plain(item_kind, v, f"{path}[{i}]") for i, v in enumerate(value)]
            if origin is tuple:
                return tuple(items)
            return Interval(*items) if kind is Interval else np.array(items, dtype=np.float64)
    elif isinstance(value, Mapping):
        if origin is dict:
            return {k: from_plain(args[1], v, f"{path}.{k}") for k, v in value.items()}
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return _record(kind, value, path)
    elif kind is float and (type(value) in (int, float) or value in ("inf", "-inf")):
        return float(value)
    elif type(value) is kind:
        return value
    raise InputError(
        f"{path} holds {value!r:.60}, which does not belong there.",
        code="damaged_field",
        field=path,
    )


def _record(kind: type[Any], data: Mapping[str, Any], path: str) -> Any:
    """A field that was added after the data was stored takes its default."""
    hints = typing.get_type_hints(kind)
    values = {}
    for field in dataclasses.fields(kind):
        place = f"{path}.{field.name}"
        if field.name in data:
            values[field.name] = from_plain(hints[field.name], data[field.name], place)
        elif field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"{place} is missing.", code="missing_field", field=place)
    return kind(**values)


def parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"The report is not JSON text, or is cut off: {error}.", code="not_json"
        ) from None
