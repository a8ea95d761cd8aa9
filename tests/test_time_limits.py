import math
import time

import pytest

from pacdiag._time_limits import TimeLimit
from tests.helpers import refused


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        (2.5, 2.5),
        ("90", 90),
        ("90s", 90),
        ("20m", 1200),
        (" 20 Min ", 1200),
        ("1.5h", 5400),
        ("1h30m", 5400),
        ("2 hours 5 seconds", 7205),
        ("1d", 86400),
        ("01:30:05", 5405),
    ],
)
def test_durations(typed, seconds, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    assert TimeLimit(typed).seconds_left == seconds
    assert TimeLimit(typed, since=99).seconds_left == seconds - 1


@pytest.mark.parametrize(
    "typed", [0, -1, math.nan, None, "", "0s", "-5m", "nan", "1:30", "1h30", "1,5h", "500ms", "m"]
)
def test_what_is_no_duration_or_could_mean_two_is_refused(typed):
    with refused("bad_option", option="time_limit"):
        TimeLimit(typed)
