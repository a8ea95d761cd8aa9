"""What `certify` chooses and what it refuses, and the posterior's bound."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import pacdiag
from pacdiag.numerics.inequalities import kl_upper
from tests.bounds.test_vote_certificates import from_errors, sample
from tests.helpers import noisy_logits, refused, words

LOGITS, LABELS = noisy_logits(members=5, examples=400)
SCORES = pacdiag.score(LOGITS, LABELS)
ONE = np.eye(5)[0]


def test_the_best_of_several_shares_delta():
    names = ["tandem", "first_order", "c2"]
    best = pacdiag.certify(SCORES, bound=names)
    each = [pacdiag.certify(SCORES, "zero_one", bound=name, delta=0.05 / 3).value for name in names]
    assert (best.value, best.delta, best.among) == (min(each), 0.05, tuple(names))


@pytest.mark.parametrize(
    ("scores", "options", "loss"),
    [
        (SCORES, {}, "log"),
        (SCORES, {"bound": "first_order"}, "log"),
        (SCORES, {"kl": 1}, "log"),
        (SCORES, {"bound": ["first_order", "tandem"]}, "zero_one"),
        (SCORES, {"predictor": "average"}, "zero_one"),
        (from_errors([[0, 1]]), {}, "zero_one"),
        (pacdiag.score(LOGITS, LABELS, out_of_bag=LOGITS[..., 0] > 0), {}, "zero_one"),
    ],
)
def test_the_default_loss_is_the_first_that_the_call_allows(scores, options, loss):
    assert pacdiag.certify(scores, **options).loss == loss


def test_defaults():
    def default(scores, **options):
        result = pacdiag.certify(scores, "zero_one", **options)
        return result.predictor, result.among

    assert default(SCORES) == ("average", ("direct",))
    assert default(from_errors([[0, 1]])) == ("vote", ("direct",))
    assert default(SCORES, bound="tandem") == ("vote", ("tandem",))
    assert default(SCORES, weights=ONE) == ("average", ("first_order", "cctnd"))
    assert default(sample("binary_oob.npz")[0]) == ("vote", ("first_order", "ccpbskl"))


@pytest.mark.parametrize("draws", [None, 2000])
def test_posterior(draws):
    error = (LOGITS.argmax(-1) != LABELS).mean()
    on_sample = kl_upper(error, math.log(2 / 0.05) / (draws or 5))
    result = pacdiag.certify(SCORES, "zero_one", kl=12.0, draws=draws)
    assert result.value == approx(kl_upper(on_sample, (12 + math.log(80 / 0.05)) / 400))
    assert (result.predictor, result.empirical) == ("gibbs", approx(error))
    assert "not of the draws' average" in words(result)


def test_out_of_bag_reports_hold_the_vote_bounds_and_reasons_for_the_rest(tmp_path, command):
    mask = np.random.default_rng(0).random((5, 400)) < 0.6
    mask[0] = ~mask[1]
    np.savez(tmp_path / "forest.npz", logits=LOGITS, labels=LABELS, out_of_bag=mask)
    report = pacdiag.diagnose(LOGITS, LABELS, out_of_bag=mask)
    assert command("diagnose", tmp_path / "forest.npz").out == f"{report}\n"
    assert pacdiag.Report.from_json(report.to_json()) == report
    assert (
        report.regime
        is report.accuracy
        is report.uncertainty
        is report.decomposition.log_loss
        is None
    )
    assert set(report.unavailable.values()) == {report.unavailable["regime"]}
    assert report.out_of_bag_errors[2] == (LOGITS[2].argmax(-1) != LABELS)[mask[2]].mean()
    assert {c.bound: c.n_examples for c in report.certificates}["tandem"] == 0


@pytest.mark.parametrize(
    ("options", "code", "facts"),
    [
        (
            {"bound": "direct", "weights": ONE},
            "needs_fixed_weights",
            {"saying": "weights_fixed=True"},
        ),
        ({"bound": "cross", "weights": ONE}, "inapplicable_option", {"option": "weights"}),
        ({"bound": "second_order"}, "bad_option", {"option": "bound"}),
        (
            {"bound": "tandem", "inequality": "bernstein"},
            "inapplicable_option",
            {"option": "inequality"},
        ),
        ({"bound": "posterior"}, "bad_option", {"option": "kl"}),
        ({"bound": ["posterior", "direct"]}, "bounds_differ_in_data", {}),
        ({"kl": 1, "draws": 2001}, "bad_option", {"option": "draws", "saying": "2,000"}),
        ({"kl": 1, "weights": ONE}, "inapplicable_option", {"option": "weights"}),
        (
            {"kl": 1, "predictor": "average"},
            "bad_option",
            {"option": "predictor", "saying": "'gibbs'"},
        ),
        (
            {"bound": "tandem", "kl": 1},
            "inapplicable_option",
            {"option": "kl", "saying": "'posterior'"},
        ),
        ({"scores": sample("binary_oob.npz")[0], "bound": "direct"}, "out_of_bag_only", {}),
    ],
)
def test_refusals(options, code, facts):
    with refused(code, **facts):
        pacdiag.certify(**{"scores": SCORES, "loss": "zero_one", **options})


def test_masks_must_be_masks():
    with refused("bad_mask"):
        pacdiag.score(LOGITS, LABELS, out_of_bag=LOGITS.argmax(-1))
    with refused("bad_shape", saying="400 examples for each of 5 members"):
        pacdiag.score(LOGITS, LABELS, out_of_bag=np.ones((400, 5), bool))
