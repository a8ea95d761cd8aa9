"""Arrays that cannot be used are refused with the kind of fault, and its place."""

import numpy as np
import pytest
from scipy import special

import pacdiag
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits()
PROBS = special.softmax(LOGITS, -1)
TABLE = LOGITS[..., 0]


def changed(array, place, value):
    array = array.astype(np.result_type(array, value))
    array[place] = value
    return array


def check(arguments, code, **facts):
    with refused(code, **facts):
        pacdiag.diagnose(**{"labels": LABELS, **arguments})


@pytest.mark.parametrize(
    ("arguments", "place", "saying"),
    [
        ({"logits": changed(LOGITS, (1, 7, 2), np.nan)}, ("1", 7, 2), "'1', example 7, class 2"),
        ({"logits": changed(LOGITS, (2, 5, 0), np.inf)}, ("2", 5, 0), "inf"),
        ({"probs": changed(PROBS, (1, 7, 2), np.nan)}, ("1", 7, 2), "NaN"),
        ({"probs": changed(PROBS, (0, 4), np.array([0.6, 0.5, -0.1, 0]))}, ("0", 4, 2), "-0.1"),
        ({"probs": LOGITS}, ("0", 0, 0), "logits="),
        ({"probs": [[0.5, 1.2]], "labels": [0, 1]}, ("0", 1, None), "1.2"),
        ({"log_likelihoods": changed(TABLE, (1, 3), np.nan)}, ("1", 3, None), "NaN"),
        ({"log_likelihoods": [[-1, 0.5]], "labels": None, "classes": 2}, ("0", 1, None), "0.5"),
        ({"means": changed(TABLE, (2, 3), np.inf)}, ("2", 3, None), "inf"),
        ({"means": TABLE, "labels": changed(TABLE[0], 4, np.nan)}, (None, 4, None), "Labels"),
        ({"means": TABLE, "scales": [1, 0, 1]}, ("1", 0, None), "Scales"),
    ],
)
def test_bad_values(arguments, place, saying):
    member, row, class_index = place
    check(arguments, "bad_value", member=member, row=row, class_index=class_index, saying=saying)


def test_rows_that_are_no_distribution():
    check({"logits": changed(LOGITS, (0, 3), -np.inf)}, "no_possible_class", member="0", row=3)
    for value in 0.2, 0.0:
        arguments = {"probs": changed(PROBS, (2, 9), value)}
        check(arguments, "bad_probability_sum", member="2", row=9, total=4 * value)


def test_a_fault_deep_in_the_block_is_found_even_in_a_member_of_no_weight():
    logits = np.zeros((2, 9000, 100), np.float32)
    logits[1, 8765, 43] = np.nan
    with refused("bad_value", member="1", row=8765, class_index=43):
        pacdiag.score(logits, weights=[1, 0])


@pytest.mark.parametrize(
    ("labels", "code", "facts"),
    [
        (changed(LABELS, 8, 4), "bad_label", {"row": 8, "fault": "out_of_range", "value": 4}),
        (changed(LABELS, 8, -1), "bad_label", {"row": 8, "fault": "out_of_range", "value": -1}),
        (changed(LABELS, 8, np.nan), "bad_label", {"row": 8, "fault": "not_finite"}),
        (LABELS + 1, "bad_label", {"saying": "classes=[1, 2, 3, 4]"}),
        (LABELS.astype(str), "needs_class_names", {"saying": "classes="}),
        (np.ones((60, 3)), "not_one_hot", {"row": 0, "saying": "multi-label"}),
        (LABELS[1:], "label_count", {"n_examples": 60, "n_labels": 59}),
        (None, "needs_labels", {"saying": "labels="}),
    ],
)
def test_bad_labels(labels, code, facts):
    check({"logits": LOGITS, "labels": labels}, code, **facts)


@pytest.mark.parametrize(
    ("arguments", "code", "facts"),
    [
        ({"means": TABLE, "scales": [1, 1]}, "bad_shape", {"option": "scales"}),
        ({"votes": TABLE}, "bad_label", {"member": "0", "row": 0, "fault": "not_whole"}),
        ({"logits": {"a": LOGITS[0], "b": LOGITS[1, 1:]}}, "shapes_differ", {"member": "b"}),
        ({"logits": [LOGITS[0], LOGITS[1, :, 1:]]}, "shapes_differ", {"saying": "(60, 3)"}),
        ({"logits": {1: LOGITS[0], "1": LOGITS[1]}}, "repeated_member", {"member": "1"}),
        ({"logits": LOGITS[0]}, "label_count", {"saying": "pass [logits]"}),
        ({"logits": []}, "empty_input", {}),
        ({"logits": {}}, "empty_input", {}),
        ({"logits": LOGITS[:, :0], "labels": []}, "empty_input", {}),
        ({"logits": "runs/a.npz"}, "not_numbers", {"saying": "pacdiag.load"}),
        ({"logits": LOGITS * 1j}, "not_numbers", {}),
        ({"logits": np.ma.masked_less(LOGITS, 0)}, "masked_array", {}),
        ({"logits": LOGITS, "probs": PROBS}, "not_one_kind", {"kinds": ("logits", "probs")}),
    ],
)
def test_bad_members(arguments, code, facts):
    check(arguments, code, **facts)


@pytest.mark.parametrize(
    ("options", "code", "facts"),
    [
        ({"classes": 5}, "class_count", {"given": 5, "found": 4}),
        ({"classes": [*"abba"]}, "repeated_class", {"value": "a"}),
        ({"weights": [0.5, 0.5]}, "bad_shape", {"option": "weights"}),
        ({"weights": [1.5, -0.5, 0]}, "bad_weight", {"member": "1", "option": "weights"}),
        ({"weights": [1, 0, np.nan]}, "bad_weight", {"member": "2", "option": "weights"}),
        ({"weights": [1, 1, 1]}, "bad_weight_sum", {"option": "weights"}),
        ({"weights": {"a": 1}}, "unknown_members", {"option": "weights", "saying": "'a'"}),
        ({"prior": [0, 0, 0]}, "bad_weight_sum", {"option": "prior"}),
        ({"out_of_bag": np.ones((3, 59), bool)}, "bad_shape", {"option": "out_of_bag"}),
        ({"out_of_bag": changed(np.ones((3, 60)), (2, 0), 2)}, "bad_mask", {"member": "2"}),
        ({"alpha": 5}, "bad_option", {"option": "alpha"}),
        ({"delta": 0}, "bad_option", {"option": "delta"}),
        ({"tolerance": np.nan}, "bad_option", {"option": "tolerance"}),
    ],
)
def test_bad_options(options, code, facts):
    check({"logits": LOGITS, **options}, code, **facts)
