"""One small ensemble, to be saved as arrays."""

from numpy.testing import assert_allclose
from scipy import special

import pacdiag
from tests.helpers import noisy_logits

LOGITS, LABELS = noisy_logits()
PROBS = special.softmax(LOGITS, -1)
MEANS, TARGETS = LOGITS[..., 0], LOGITS[0, :, 1]


def assert_loaded(predictions, names=None):
    expected = pacdiag.score(LOGITS, LABELS).log_likelihoods
    assert_allclose(pacdiag.score(predictions).log_likelihoods, expected)
    assert names is None or predictions.names == names
