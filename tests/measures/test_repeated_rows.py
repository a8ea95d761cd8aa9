"""Repeating rows inside their groups must change no measure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pacdiag
from tests.measures.example import LABELS, LOGITS, RHO, SCORES

pytestmark = pytest.mark.usefixtures("several_tiles")


def test_repeated_rows_in_groups_change_nothing():
    rows = np.arange(200).repeat(np.random.default_rng(0).integers(1, 4, 200))
    grouped = pacdiag.score(LOGITS[:, rows], LABELS[rows], weights=RHO, groups=rows)
    for number in (
        lambda s: pacdiag.diversity(s, "kl").mean,
        lambda s: pacdiag.diversity(s, "q_statistic").mean,
        lambda s: pacdiag.embed(s).coordinates,
        lambda s: pacdiag.leave_one_out(s).intervals,
        lambda s: pacdiag.prune(s).cost_interval,
        lambda s: pacdiag.gap_sources(s).class_intervals,
        lambda s: pacdiag.reliability(s).accuracy,
        lambda s: pacdiag.calibration(s, definition="class_wise").ece,
        lambda s: pacdiag.coverage(s).area,
    ):
        assert_allclose(number(grouped), number(SCORES))
