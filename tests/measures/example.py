"""One small ensemble, and its quantities by SciPy, which the measures' tests share."""

import numpy as np
from scipy import special

import pacdiag
from tests.helpers import noisy_logits

LOGITS, LABELS = noisy_logits(members=5, examples=200)
RHO = np.array([0.1, 0.3, 0.2, 0.25, 0.15])
SCORES = pacdiag.score(LOGITS, LABELS, weights=RHO)
PROBS = special.softmax(LOGITS, -1)
MIXTURE, TRUE = np.tensordot(RHO, PROBS, 1), PROBS[:, range(200), LABELS]
WRONG = LOGITS.argmax(-1) != LABELS
FIRST, SECOND = map(np.sort, np.split(np.random.default_rng(0).permutation(200), 2))
