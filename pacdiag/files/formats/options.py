"""``FileOptions``: what the user may say about how the files were written."""

from dataclasses import dataclass

from pacdiag._errors import InputError


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The keywords of `load` that the readers need. None leaves a choice to the reader."""

    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            _check_encoding(self.encoding)


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"encoding (--encoding) must name an encoding, such as 'cp1251'; got {encoding!r}.",
            code="bad_option",
            option="encoding",
        ) from None
