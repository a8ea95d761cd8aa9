import csv
import io
import json

import numpy as np
from pytest import approx  # noqa: PT013
from scipy import stats

import pacdiag
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits(members=8, examples=300)
A, B = pacdiag.score(LOGITS[:4], LABELS), pacdiag.score(LOGITS[4:6], LABELS)
ODD = ["=1+2", "<b>&$x_1$", "模型 | 100%"]


def test_differences_are_paired():
    table = pacdiag.compare({"a": pacdiag.diagnose(A), "b": LOGITS[4:6]}, LABELS)
    losses = [-np.log(np.exp(s.log_likelihoods).mean(axis=0)) for s in (B, A)]
    right = [(s.mixture_predicted == LABELS) * 1.0 for s in (B, A)]
    first, second = table.rows
    assert second.loss_difference_interval == approx(stats.ttest_rel(*losses).confidence_interval())
    assert second.accuracy_difference_interval == approx(
        stats.ttest_rel(*right).confidence_interval()
    )
    assert (first.loss_difference, first.verdicts) == (None, ("combination",))
    assert (second.loss, second.ece) == approx((losses[0].mean(), pacdiag.calibration(B).ece))
    swapped = pacdiag.compare({"a": A, "b": B}, baseline="b").rows[0]
    assert swapped.loss_difference == approx(-second.loss_difference)


def test_intervals_allow_for_the_spread_between_repetitions():
    rng, missed = np.random.default_rng(0), np.zeros(2)

    def run():
        return pacdiag.score(log_likelihoods=rng.normal(-3, 0.2) + rng.normal(0, 0.1, (1, 50)))

    for _ in range(200):
        for slot, size in enumerate((3, 1)):
            runs = {name: [run() for _ in range(size)] for name in "ab"}
            low, high = pacdiag.compare(runs).rows[1].loss_difference_interval
            missed[slot] += not low < 0 < high
    assert missed[0] <= stats.binom.isf(0.001, 200, 0.05) < missed[1]


def test_rows_that_cannot_be_paired_are_refused():
    with refused("other_examples", saying="labels of 'b'"):
        pacdiag.compare({"a": A, "b": pacdiag.score(LOGITS[:, ::-1], LABELS[::-1])})
    with refused("stored_report", ensemble="b", saying="'b'"):
        pacdiag.compare({"a": A, "b": pacdiag.Report.from_json(pacdiag.diagnose(B).to_json())})


def test_infinite_losses_have_no_difference():
    tables = [pacdiag.score(log_likelihoods=[[-np.inf, value, -1]]) for value in (-1, -2)]
    assert pacdiag.compare(dict(zip("ab", tables, strict=True))).rows[1].loss_difference is None


def test_votes_are_compared_by_their_error_rate():
    table = pacdiag.compare({"a": A, "b": pacdiag.score(votes=B.predicted, labels=LABELS)})
    assert (table.loss, table.rows[0].loss) == (
        "zero_one",
        pacdiag.decompose(A, "zero_one").ensemble_loss,
    )


def test_names_stay_text_in_every_format():
    table = pacdiag.compare(dict(zip(ODD, (B, A, [B, B]), strict=True)))
    assert [row["name"] for row in json.loads(table.to_json())["rows"]] == ODD
    records = list(csv.DictReader(io.StringIO(table.to_csv())))
    assert [record["name"] for record in records] == ["'=1+2", *ODD[1:]]
    assert (
        float(records[1]["loss_difference_low"]) == table.rows[1].loss_difference_interval.low < 0
    )
    assert r"| \<b\>\&\$x\_1\$ |" in table.to_markdown()
    assert r"| 模型 \| 100% |" in table.to_markdown()
    assert r"\textless{}b\textgreater{}\&\$x\_1\$ &" in table.to_latex()
    assert r"模型 \textbar{} 100\% &" in table.to_latex()
    assert all(name in str(table) for name in ODD)


def test_shift():
    conditions = {"clean": LOGITS, ("fog", 1): LOGITS / 2, ("fog", 2): LOGITS / 4}
    table = pacdiag.shift(conditions, LABELS)
    assert [(row.name, row.severity) for row in table.rows] == [
        ("clean", None),
        ("fog", 1),
        ("fog", 2),
    ]
    report, row = pacdiag.diagnose(LOGITS / 4, LABELS), table.rows[2]
    parts = report.decomposition.log_loss
    assert (row.accuracy, row.ece) == (report.accuracy, report.calibration.ece)
    assert (row.loss, row.jensen_gap, *row.verdicts) == (
        parts.ensemble_loss,
        parts.jensen_gap,
        report.regime.verdict,
    )
    with refused("other_members"):
        pacdiag.shift({"a": A, "b": B})


def test_an_error_in_one_ensemble_keeps_its_code_and_place():
    broken = LOGITS.copy()
    broken[2, 7, 0] = np.nan
    with refused("bad_value", ensemble="b", member="2", row=7):
        pacdiag.compare({"a": A, "b": broken}, LABELS)
