"""Simple weights, each with its mass under a prior over all simple weights.

The uniform weights have mass 1/2. Equal weights on j of the M members share a quarter, evenly over
j. Multiples of 1/T share the last quarter, with 1 / (T (T + 1)) of it for each T.
"""

import math
from collections.abc import Iterator

import numpy as np

from pacdiag._types import Floats

_FINEST = 64
_MOST_SIZES = 32


def candidates(errors: Floats, tuned: Floats) -> tuple[Floats, Floats]:
    """Return weights near the best members and the tuned weights, and the logs of their masses."""
    masses: dict[bytes, float] = {}
    for weights, log_mass in _family(errors, tuned):
        masses[weights.tobytes()] = max(log_mass, masses.get(weights.tobytes(), -math.inf))
    return np.array([np.frombuffer(key) for key in masses]), np.array(list(masses.values()))


def _family(errors: Floats, tuned: Floats) -> Iterator[tuple[Floats, float]]:
    size = len(errors)
    yield np.full(size, 1 / size), -math.log(2)
    sizes = {*range(1, min(size, _MOST_SIZES) + 1), *np.geomspace(1, size, _MOST_SIZES).astype(int)}
    for ranks in (np.argsort(key, kind="stable").argsort() for key in (errors, -tuned)):
        for j in sorted(sizes):
            yield (ranks < j) / j, -math.log(4 * size * math.comb(size, j))
    for total in range(1, _FINEST + 1):
        counts = np.floor(tuned * total)
        largest_remainders = np.argsort(counts - tuned * total, kind="stable")
        counts[largest_remainders[: total - int(counts.sum())]] += 1
        ways = math.comb(total + size - 1, size - 1)
        yield counts / total, -math.log(4 * total * (total + 1) * ways)
