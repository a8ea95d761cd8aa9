import pytest

from pacdiag.plots.names import plain_among

LONG = "x" * 30


@pytest.mark.parametrize(
    ("names", "first"),
    [
        (["short", LONG], "short"),
        ([f"a{LONG}z", f"b{LONG}z"], f"a{'x' * 12}…{'x' * 11}z"),
        ([f"{LONG}a{LONG}", f"{LONG}b{LONG}"], f"…{'x' * 8}a{'x' * 15}…"),
        ([f"{LONG}a{LONG}", f"{LONG}b{LONG}", "short"], f"{LONG}a{LONG}"),
    ],
)
def test_a_long_name_is_shortened_only_if_it_stays_distinct_from_those_not_shown(names, first):
    assert plain_among(names, [0]) == [first]
