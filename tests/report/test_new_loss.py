"""A loss that is registered works in the tables, the command and the plots, with no other edit."""

import numpy as np
import pytest

import pacdiag
from pacdiag.losses.registry import LOSSES
from pacdiag.losses.squared import SquaredLoss
from pacdiag.scoring.scores import column, grouping_of
from tests.helpers import noisy_logits

LOGITS, LABELS = noisy_logits(members=6, examples=300)
A, B = pacdiag.score(LOGITS[:3], LABELS), pacdiag.score(LOGITS[3:] / 2, LABELS)


class Shortfall(SquaredLoss):
    """The square of the probability that the mixture gives to the wrong classes."""

    name = "shortfall"
    title = "The shortfall"
    label = "squared shortfall"
    unit = "probability²"
    predictor = "average"
    relative_tolerance = False

    @staticmethod
    def suits(scores):
        return scores.kind == "class_scores"

    @classmethod
    def read(cls, scores, needed_for):
        return cls(-np.expm1(column(scores, "log_likelihoods", needed_for)), grouping_of(scores))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(LOSSES, Shortfall.name, Shortfall)


def test_in_the_tables_and_the_command(tmp_path, command):
    table = pacdiag.compare({"a": A, "b": B}, loss="shortfall")
    row = table.rows[1]
    assert row.loss == pytest.approx(((1 - np.exp(B.log_likelihoods).mean(axis=0)) ** 2).mean())
    assert row.verdicts == (pacdiag.regime_test(B, loss="shortfall").verdict,)
    assert row.accuracy == pacdiag.calibration(B).accuracy
    assert "squared shortfall" in str(table)
    assert pacdiag.shift({"b": B}, loss="shortfall").rows[0].loss == row.loss

    A.save(tmp_path / "a.npz")
    B.save(tmp_path / "b.npz")
    done = command("compare", tmp_path / "a.npz", tmp_path / "b.npz", "--loss", "shortfall")
    assert done == (0, f"{table}\n", "")


@pytest.mark.parametrize(
    ("plot", "measure", "source"),
    [
        ("compare", pacdiag.compare, {"a": A, "b": B}),
        ("leave_one_out", pacdiag.leave_one_out, A),
        ("size_curve", pacdiag.size_curve, A),
        ("prune", pacdiag.prune, A),
        ("gap_by_class", pacdiag.gap_sources, A),
        ("largest_gaps", pacdiag.gap_sources, A),
    ],
)
def test_in_the_plots(plot, measure, source):
    ax = getattr(pacdiag.plots, plot)(measure(source, loss="shortfall"))
    assert "(probability²)" in ax.get_xlabel() + ax.get_ylabel()
