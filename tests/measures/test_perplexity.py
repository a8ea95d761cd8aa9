import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import pacdiag
from tests.helpers import noisy_logits, words

#: The first member is the better on the one long document, and the second on the three short ones.
DOCUMENTS = np.repeat([0, 1, 2, 3], [50, 3, 3, 4])
PROBS = np.where(DOCUMENTS == 0, [[0.5], [0.2]], [[0.1], [0.4]])
PROBS = PROBS * np.random.default_rng(0).uniform(0.8, 1, PROBS.shape)


def direct(probs):
    return np.prod(probs, axis=-1) ** (-1 / probs.shape[-1])


def test_every_token_counts_equally_although_every_document_does_in_the_loss():
    report = pacdiag.diagnose(log_likelihoods=np.log(PROBS), groups=DOCUMENTS, weights=[0.7, 0.3])
    found = report.perplexity
    assert found.ensemble == pytest.approx(direct(np.array([0.7, 0.3]) @ PROBS))
    assert_allclose(found.members, direct(PROBS))
    assert (found.best_member, report.decomposition.log_loss.best_member) == (0, 1)
    assert (found.best, found.n_tokens) == (found.members[0], 60)
    assert f"if each row is a token The ensemble's perplexity is {found.ensemble:.4f}" in words(
        report
    )
    assert pacdiag.Report.from_json(report.to_json()).perplexity == found


def test_padding_is_no_token():
    logits, labels = noisy_logits()
    labels[-7:] = -100
    report = pacdiag.diagnose(
        logits.reshape(3, 6, 10, 4), labels.reshape(6, 10), groups=range(6), ignore_label=-100
    )
    probs = np.exp(log_softmax(logits, axis=-1))[:, np.arange(53), labels[:53]]
    assert report.perplexity.ensemble == pytest.approx(direct(probs.mean(axis=0)))
    assert "if each row is a token" not in str(report)


def test_other_rows_have_no_perplexity():
    logits, labels = noisy_logits()
    for report in (
        pacdiag.diagnose(logits, labels, groups=DOCUMENTS),  # such as the images of a patient
        pacdiag.diagnose(log_likelihoods=np.log(PROBS)),
        pacdiag.diagnose(log_likelihoods=np.log(PROBS) + 1, groups=DOCUMENTS),  # densities
        pacdiag.diagnose(means=PROBS, scales=1, labels=labels, groups=DOCUMENTS),
    ):
        assert report.perplexity is None
        assert "erplexity" not in str(report)


def test_a_token_that_one_member_rules_out():
    table = np.log(PROBS)
    table[0, 0] = -np.inf
    report = pacdiag.diagnose(log_likelihoods=table, groups=DOCUMENTS)
    assert report.to_dict()["perplexity"]["members"][0] == "inf"
    assert report.perplexity.ensemble == pytest.approx(direct(np.exp(table).mean(axis=0)))
