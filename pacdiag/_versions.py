"""How a stored format grows, so that what one release wrote opens in every later one.

A new field with a default needs no new version: it takes that default where a file lacks it. Any
other change adds a function to the format's ``upgrades``, which raises its version by one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pacdiag._errors import InputError


@dataclass(frozen=True)
class StoredFormat:
    """A format's name in messages, and the steps that bring old plain data up to date.

    ``upgrades[0]`` turns the data of version 1 into that of version 2, and so on. An upgrade
    returns new data, since its argument may be the caller's.
    """

    name: str
    upgrades: tuple[Callable[[dict[str, Any]], dict[str, Any]], ...] = ()

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.upgrades) + 1

    def upgraded(self, stored: object) -> dict[str, Any]:
        """Return a mapping with a ``format_version`` as this release would have written it."""
        data = dict(stored) if isinstance(stored, Mapping) else {}
        version = data.get("format_version")
        if type(version) is not int or version < 1:
            raise InputError(
                f"This is not a pacdiag {self.name}: it has no valid format_version.",
                code="no_format_version",
            )
        if version > self.version:
            raise InputError(
                f"This {self.name} has format version {version}, and this pacdiag reads up to "
                f"{self.version}. Upgrade pacdiag.",
                code="newer_format",
                version=version,
            )
        for upgrade in self.upgrades[version - 1 :]:
            data = upgrade(data)
        return {**data, "format_version": self.version}
