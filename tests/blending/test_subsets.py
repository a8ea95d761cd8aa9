"""The search for small subsets, against trying each one from scratch."""

import itertools

import numpy as np
import pytest

from pacdiag.blending import subsets
from pacdiag.losses.registry import LOSSES, choose_loss
from tests.losses.cases import CASES, MEMBERS, scores_of, slow_mean


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("greedy", [False, True])
def test_each_size_gets_the_best_subset_that_the_search_allows(case, greedy, monkeypatch):
    if greedy:
        monkeypatch.setattr(subsets, "_MOST_TRIED", 0)
    scores, kept, sizes = scores_of(case), (), []
    loss = choose_loss(None, LOSSES, scores).of(scores, "A test")
    for size, subset in enumerate(subsets.best_subsets(loss), 1):
        options = itertools.combinations(range(MEMBERS), size)
        if greedy:
            options = [(*kept, m) for m in range(MEMBERS) if m not in kept]
        least, kept = min(
            (slow_mean(scores, np.bincount(option, minlength=MEMBERS)), option)
            for option in options
        )
        assert subset == (kept, pytest.approx(least), size == 1 or not greedy)
        sizes.append(len(subset.members))
    assert sizes == list(range(1, MEMBERS))
