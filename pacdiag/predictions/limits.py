"""Limits far above real use, so that absurd input is refused at once."""

from pacdiag._errors import InputError

_MOST = {
    "members": 1_000_000,
    "classes": 10_000_000,
    "columns": 100_000,
    "arrays": 1_000_000,
    "bytes in one array": 2**44,
    "bytes to unpack into memory": 2**36,
}


def check_limit(what: str, size: int, place: object) -> None:
    if size > _MOST[what]:
        raise InputError(
            f"{place}: {size:,} {what}, and the limit is {_MOST[what]:,}. Check the axes, or "
            "save the predictions in smaller, uncompressed parts.",
            code="over_limit",
            what=what,
            size=size,
        )
