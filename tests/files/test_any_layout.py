"""One ensemble, in whatever layout, gives its loss or is refused. It never gives another number."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pacdiag
from tests.files.helpers import load_as_advised
from tests.files.layouts import draw_layout
from tests.helpers import refused


def outcome(seed, folder):
    """Return "read", "advised", "partial" (votes, or no labels) or "refused"; or else fail."""
    layout = draw_layout(seed)
    files = layout.tables
    if seed % 2:
        separator, decimal = [",.", ";,", "\t.", ";."][seed // 2 % 4]
        files = {name: folder / f"{seed}_{name}.csv" for name in files}
        for name, table in layout.tables.items():
            table.to_csv(files[name], sep=separator, decimal=decimal, index=seed % 3 == 0)
    try:
        predictions, refusals = load_as_advised(files, **layout.options)
        if predictions.labels is None or predictions.kinds[0] == "votes":
            return "partial"
        if predictions.kinds[0] == "means":
            loss = np.mean((np.mean(predictions.members, 0) - predictions.labels) ** 2)
        else:
            likelihoods = pacdiag.score(predictions).log_likelihoods
            loss = -special.logsumexp(likelihoods, 0, 1 / len(likelihoods)).mean()
    except pacdiag.InputError:
        return "refused"
    found = len(predictions.names), loss
    assert found == (layout.n_members, pytest.approx(layout.loss)), (seed, refusals)
    return "advised" if refusals else "read"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_right_loss_or_a_refusal(tmp_path):
    outcomes = Counter(outcome(seed, tmp_path) for seed in range(100))
    assert outcomes["read"] >= 55
    assert outcomes["read"] + outcomes["advised"] >= 75


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_order_is_suggested_for_columns_that_mostly_have_no_label():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=300)
    logits = 3 * np.eye(3)[labels] + rng.normal(size=(2, 300, 3))
    table = pd.DataFrame({"y_true": labels, "latency_ms": rng.uniform(0, 500, 300)})
    for name, member in zip(["ets", "low_rank"], logits, strict=True):
        table[[f"c{k}_{name}" for k in (1, 2, 3)]] = member
    with refused("class_order", saying="{member} and {class}"):
        load_as_advised(table, kind="logits")
    found, _ = load_as_advised(table, kind="logits", key="c{class}_{member}")
    np.testing.assert_array_equal(found.members, logits)
    np.testing.assert_array_equal(found.labels, labels)
