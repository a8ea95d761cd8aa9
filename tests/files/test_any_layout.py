"""One ensemble, in whatever layout, gives its loss or is refused. It never gives another number."""

from collections import Counter

import numpy as np
import pytest
from scipy import special

import pacdiag
from tests.files.helpers import load_as_advised
from tests.files.layouts import draw_layout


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
