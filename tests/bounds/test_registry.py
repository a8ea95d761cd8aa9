"""A new bound needs only its class and its place in the registry."""

import math
from collections import Counter

import numpy as np
import pytest

import pacdiag
from pacdiag.bounds import registry
from pacdiag.bounds.base import Bound
from pacdiag.bounds.bounded_loss import Limit
from pacdiag.bounds.error_rate import ErrorRate
from pacdiag.bounds.smoothed_log_loss import SmoothedLogLoss
from pacdiag.scoring.scores import grouping_of
from tests.helpers import noisy_logits, refused, words

LOGITS, LABELS = noisy_logits(examples=400)
SCORES = pacdiag.score(LOGITS, LABELS)
TUNED = [0.5, 0.3, 0.2]


class Hoeffding(Bound):
    name = "hoeffding"
    losses = (SmoothedLogLoss, ErrorRate)
    inequalities = ("hoeffding",)

    def certificate(self, request):
        observed, n = request.direct_limit().empirical, grouping_of(request.scores).count
        slack = request.loss.ceiling * math.sqrt(-math.log(request.delta) / (2 * n))
        limit = Limit(observed + slack, observed, request.inequality)
        return request.answer(self.name, limit, "The weights were chosen without them.")


@pytest.fixture
def bound(monkeypatch):
    monkeypatch.setattr(registry, "BOUNDS", [*registry.BOUNDS, added := Hoeffding()])
    return added


def test_no_two_bounds_have_the_same_name_and_loss():
    entries = Counter((bound.name, loss) for bound in registry.BOUNDS for loss in bound.losses)
    assert max(entries.values()) == 1


def test_a_new_bound_is_certified_for_each_of_its_losses(bound):
    slack = math.sqrt(math.log(20) / 800)
    result = pacdiag.certify(SCORES, bound="hoeffding", inequality="hoeffding")
    assert (result.loss, result.slack) == ("log", pytest.approx(math.log(4000) * slack))
    result = pacdiag.certify(SCORES, bound="hoeffding", predictor="vote")
    assert (result.loss, result.slack) == ("zero_one", pytest.approx(slack))
    assert "Bound: hoeffding, by the hoeffding inequality" in words(result)
    least = pacdiag.certify(SCORES, bound=["hoeffding", "direct"])
    assert least.value == pacdiag.certify(SCORES, delta=0.025).value


def test_a_new_bound_never_exceeds_the_largest_loss(bound):
    one_example = pacdiag.score(LOGITS[:, :1], LABELS[:1])
    result = pacdiag.certify(one_example, "zero_one", bound="hoeffding")
    assert (result.value, result.vacuous) == (1, True)


def test_what_a_new_bound_does_not_allow_is_refused(bound):
    with refused("needs_fixed_weights", bound="hoeffding"):
        pacdiag.certify(SCORES, bound="hoeffding", weights=TUNED)
    with refused("out_of_bag_only"):
        bagged = pacdiag.score(LOGITS, LABELS, out_of_bag=np.ones((3, 400), bool))
        pacdiag.certify(bagged, bound="hoeffding")
    with refused("inapplicable_option", option="kl"):
        pacdiag.certify(SCORES, bound="hoeffding", kl=1)
    with refused("inapplicable_option", option="inequality", bound="hoeffding"):
        pacdiag.certify(SCORES, bound="hoeffding", inequality="kl")
    with refused("inapplicable_option", option="inequality", bound="direct"):
        pacdiag.certify(SCORES, inequality="hoeffding")


def test_certify_follows_what_a_bound_states(bound):
    bound.allows_tuned_weights = True
    assert pacdiag.certify(SCORES, bound="hoeffding", weights=TUNED).weights.tolist() == TUNED
    bound.tunes_own_weights = True
    with refused("inapplicable_option", option="weights"):
        pacdiag.certify(SCORES, bound="hoeffding", weights=TUNED)
    bound.losses, bound.predictors = (ErrorRate,), ("average",)
    assert pacdiag.certify(SCORES, bound="hoeffding").loss == "zero_one"
    with refused("predictor_not_covered", bound="hoeffding"):
        pacdiag.certify(SCORES, bound="hoeffding", predictor="vote")
