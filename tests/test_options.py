"""A function checks its options, even where its input has no use for them."""

import pytest

import pacdiag
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits()
SCORES = pacdiag.score(LOGITS, LABELS)
VOTES = pacdiag.score(votes=LOGITS.argmax(axis=2), labels=LABELS)


@pytest.mark.parametrize(
    ("function", "given", "option", "value"),
    [
        (pacdiag.shift, {"clean": VOTES}, "alpha", 7),
        (pacdiag.shift, {"clean": VOTES}, "tolerance", -1),
        (pacdiag.compare, {"a": VOTES}, "tolerance", -1),
        (pacdiag.fit_weights, SCORES, "delta", 7),
        (pacdiag.fit_weights, SCORES, "predictor", "median"),
        (pacdiag.embed, SCORES, "seed", -1),
        (pacdiag.size_curve, SCORES, "seed", "one"),
        (pacdiag.load, "absent.npz", "key", 1.5),
        (pacdiag.load, "absent.npz", "member_key", 1),
        (pacdiag.load, "absent.npz", "member_axis", "rows"),
        (pacdiag.load, "absent.npz", "ignore_prediction", "zero"),
    ],
)
def test_an_impossible_value_is_refused(function, given, option, value):
    with refused("bad_option", option=option):
        function(given, **{option: value})
