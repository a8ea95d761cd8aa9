"""What goes with a prediction is no member, and a member is never dropped for its name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.helpers import load_as_advised, load_warning

RNG = np.random.default_rng(0)
TARGETS = RNG.normal(10, 2, 200)
MEANS = TARGETS + RNG.normal(size=(3, 200))
WIDTH = RNG.uniform(1, 2, 200)


def table(**more):
    return pd.DataFrame({"y": TARGETS, "ets": MEANS[0], "arima": MEANS[1], **more})


def beside_each(form, make):
    return {form.format(name): make(MEANS[m]) for m, name in enumerate(["ets", "arima"])}


@pytest.mark.parametrize(
    ("form", "make"),
    [
        ("{}-lo-90", lambda mean: mean - WIDTH),
        ("upr_{}", lambda mean: mean + WIDTH),
        ("{} 97.5%", lambda mean: mean + WIDTH),
        ("{}_q05", lambda mean: mean - WIDTH),
        ("{}_se", lambda mean: WIDTH),
        ("{}_resid", lambda mean: TARGETS - mean),
        ("{}_abs_err", lambda mean: abs(TARGETS - mean)),
        ("{}_rank", lambda mean: mean.argsort().argsort() / 10),
    ],
)
def test_companions_are_left_out(form, make):
    predictions = pacdiag.load(table(**beside_each(form, make)))
    assert predictions.names == ("ets", "arima")
    assert_array_equal(predictions.members, MEANS[:2])


def test_standard_deviations_become_scales():
    predictions = pacdiag.load(table(**beside_each("{}_std", lambda mean: WIDTH)))
    assert_array_equal([predictions.members, predictions.scales], [MEANS[:2], [WIDTH] * 2])


def test_scales_of_only_some_members():
    frames = [table(ets_std=WIDTH).drop(columns=name) for name in ("arima", ["ets", "ets_std"])]
    with pytest.raises(pacdiag.InputError, match=r"--key.*--kind means"):
        pacdiag.load(frames)
    renamed = [frame.rename(columns={"arima": "ets"}) for frame in frames]
    assert_array_equal(pacdiag.load(renamed, key="ets", kind="means").members, MEANS[:2])


@pytest.mark.parametrize("name", ["ets_se", "lr_high", "VAR", "low_rank", "fold_1"])
def test_a_model_with_the_name_of_a_companion_stays(name):
    assert_array_equal(pacdiag.load(table(**{name: MEANS[2]})).members, MEANS)


@pytest.mark.parametrize(
    "more",
    [
        {"ets_unten": MEANS[0] - WIDTH, "ets_oben": MEANS[0] + WIDTH},
        {"age": RNG.uniform(18, 90, 200)},
        {"r_eff": RNG.random(200)},
    ],
    ids=" ".join,
)
def test_what_only_the_values_give_away_is_refused(more):
    predictions, refusals = load_as_advised(table(**more))
    assert refusals == ["doubtful_members"]
    assert_array_equal(predictions.members, MEANS[:2])
    assert len(pacdiag.load(table(**more), key="*").names) == 2 + len(more)


@pytest.mark.parametrize(
    "names", [("p10", "p50", "p90"), ("0.1", "0.5", "0.9"), ("q1", "q5", "q9")]
)
def test_quantiles_are_no_ensemble(names):
    quantiles = dict(zip(names, [MEANS[0] - WIDTH, MEANS[0], MEANS[0] + WIDTH], strict=True))
    predictions, _ = load_as_advised(pd.DataFrame({"y": TARGETS, **quantiles}))
    assert_array_equal(predictions.members, MEANS[:1])


def test_a_feature_of_a_usual_name_does_not_hide_the_members():
    predictions, refusals = load_as_advised(table(score=RNG.random(200)))
    assert refusals == ["doubtful_members"]
    assert_array_equal(predictions.members, MEANS[:2])


def test_an_empty_column_is_not_dropped_in_silence():
    assert load_warning("empty_column", table(prophet=np.nan)).names == ("ets", "arima")
    marked = table(prophet=np.nan).add_prefix("pred_").rename(columns={"pred_y": "y"})
    predictions, refusals = load_as_advised(marked)
    assert refusals == ["empty_column"]
    assert_array_equal(predictions.members, MEANS[:2])


def test_names_are_not_shortened_until_they_collide():
    columns = {"y": TARGETS, "pred_final": MEANS[0], "y_pred_final": MEANS[1]}
    assert pacdiag.load(pd.DataFrame(columns)).names == ("pred_final", "y_pred_final")


def test_targets_that_are_whole_numbers():
    predictions, refusals = load_as_advised(table(y=TARGETS.round()))
    assert (refusals, predictions.kinds[0]) == (["ambiguous_kind"], "means")


def test_a_fold_is_no_voter():
    labels = (TARGETS // 2).clip(4, 6).astype(int)
    votes = (MEANS[:2] // 2).clip(4, 6).astype(int)
    columns = {"y": labels, "a": votes[0], "b": votes[1], "cv_part": np.arange(200) % 3 + 4}
    predictions, refusals = load_as_advised(pd.DataFrame(columns))
    assert refusals == ["doubtful_members"]
    assert_array_equal(predictions.members, votes)
