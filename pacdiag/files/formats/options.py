"""``FileOptions``: what the user may say about how the files were written."""

from dataclasses import dataclass

from pacdiag._errors import InputError, check_choice

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The keywords of `load` that the readers need. None leaves a choice to the reader."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    quotes: bool | None = None
    lists: str | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.separator is not None:
            check_choice("separator", self.separator, SEPARATORS)
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.lists is not None:
            check_choice("lists", self.lists, ("members", "batches", "examples"))
        if not isinstance(self.quotes, bool | None):
            raise InputError(
                f"quotes must be True or False; got {self.quotes!r}.",
                code="bad_option",
                option="quotes",
            )


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"encoding (--encoding) must name an encoding, such as 'cp1251'; got {encoding!r}.",
            code="bad_option",
            option="encoding",
        ) from None
