"""``TimeLimit``: a moment by which training should have stopped."""

import re
import time

from pacdiag._errors import InputError, check_positive

_UNITS = {
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
}
_NUMBER = r"\d+\.?\d*|\.\d+"
_PART = rf"({_NUMBER}) *({'|'.join(_UNITS)})(?![a-z]) *"


class TimeLimit:
    """One time limit that several calls of `fit` share. Its clock starts when it is made.

    Parameters
    ----------
    duration : float or str
        Seconds, or text such as "90s", "20m", "1.5h", "1h30m" or "1:30:00".
    since : float, optional
        An earlier reading of `time.monotonic` to count from.

    Examples
    --------
    >>> round(TimeLimit("1h30m").seconds_left / 60)
    90
    """

    def __init__(self, duration: float | str, *, since: float | None = None) -> None:
        seconds = _seconds_in(duration) if isinstance(duration, str) else duration
        start = time.monotonic() if since is None else since
        self._end = start + check_positive("time_limit", seconds)
        #: Whether an epoch has been saved under this limit. Until then, the limit stops nothing.
        self._has_progress = False

    @property
    def seconds_left(self) -> float:
        """The time until the limit, which is negative once it has passed."""
        return self._end - time.monotonic()


def _seconds_in(text: str) -> float:
    typed = text.strip().lower()
    if re.fullmatch(_NUMBER, typed):
        return float(typed)
    # "1:30" is refused, since it means minutes to some schedulers and hours to others.
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", typed):
        hours, minutes, seconds = map(int, clock.groups())
        return 3600 * hours + 60 * minutes + seconds
    if re.fullmatch(f"({_PART})+", typed):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, typed))
    raise InputError(
        f"A time limit is a duration such as 90s, 20m, 2h, 1h30m or 1:30:00; got {text!r}.",
        code="bad_option",
        option="time_limit",
    )
