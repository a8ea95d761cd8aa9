"""The pass that gives members' log-likelihoods at other temperatures, with their derivatives.

A temperature T divides the logits. The code works with b = 1 / T, in which the log-likelihood is
concave. On one example, with the logits z weighted by softmax(b z), its slope is the label's z
minus the mean of z. The next two derivatives are minus the variance and the third central moment.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.numerics.mixing import SMOOTHING, smooth
from pacdiag.passes.compiled import is_single
from pacdiag.passes.run import run_pass
from pacdiag.passes.tile import Tile, class_sum, packed
from pacdiag.predictions.predictions import Predictions

#: Masks such as -1e30 stand for -inf, and their squares would overflow.
_MASKED = 1e15
#: Up to this many classes, float32 sums are good enough for derivatives, and three times as fast.
_SHORT_SUM = 1024


class Point(NamedTuple):
    """A member's summed log-likelihood at b, with its derivatives."""

    b: float
    value: float
    slope: float
    curvature: float
    third: float  # the third derivative, or 0 if it was not asked for
    spread: float  # the range of an example's logits, averaged with their variances as weights


def evaluate(
    predictions: Predictions,
    examples: Array,
    members: Sequence[int],
    inverses: Sequence[float],
    *,
    third: bool = True,
    out: Floats | None = None,
) -> list[Point]:
    """Return each listed member's point at its own b, from one pass over the listed examples.

    ``out``, [listed members, examples], gets the log-likelihoods.
    """
    # A value must use one b throughout, or its error would add up over the examples.
    rounded = np.array(
        [
            np.float32(b) if is_single(predictions.members[m]) else b
            for m, b in zip(members, inverses, strict=True)
        ],
        np.float64,
    )

    def work(tile: Tile, rows: slice) -> Floats:
        totals = np.empty((len(members), 5))
        for group in tile.groups(len(members)):
            sums = np.empty((len(members[group]), 6, tile.size))
            for slot, (m, b) in enumerate(zip(members[group], rounded[group], strict=True)):
                _fill_sums(tile, m, float(b), third, sums[slot])
            values = rounded[group, None] * sums[:, 0] - np.log(sums[:, 2])
            if out is not None:
                out[group, rows] = values
            totals[group, 0] = values.sum(axis=1)
            totals[group, 1:] = _derivatives(third, *sums.swapaxes(0, 1))
        return totals

    points = []
    totals = np.sum(run_pass(work, predictions, examples), axis=0).tolist()
    for b, (value, slope, variance, skew, weighted_spread) in zip(inverses, totals, strict=True):
        spread = weighted_spread / variance if variance > 0 else math.inf
        points.append(Point(b, value, slope, -variance, -skew, spread))
    return points


def _derivatives(
    third: bool,
    label: Floats,
    spread: Floats,
    total: Floats,
    mean: Floats,
    square: Floats,
    cube: Floats,
) -> Floats:
    """Sum over rows the slope, the variance, the third central moment, and spread times variance.

    The arguments are the results of `_fill_sums`, each [members, rows], and are overwritten.
    """
    mean /= total
    square /= total
    variance = np.maximum(square - mean * mean, 0)
    sums = np.zeros((len(label), 4))
    sums[:, 0] = np.subtract(label, mean, out=label).sum(axis=1)
    sums[:, 1] = variance.sum(axis=1)
    if third:
        sums[:, 2] = (cube / total - mean * (square + 2 * variance)).sum(axis=1)
    sums[:, 3] = np.multiply(spread, variance, out=spread).sum(axis=1)
    return sums


def _fill_sums(tile: Tile, m: int, b: float, third: bool, sums: Floats) -> None:
    """Fill ``sums``, [6, rows], for member m.

    With z from `_log_scores` and x = exp(b z), they are the label's z, the range of z, and the sums
    over classes of x, x z, x z**2 and, if the ``third`` derivative is asked for, x z**3.
    """
    if tile.compiles(m) and tile.predictions.kinds[m] == "logits":
        _fill_compiled(tile, *tile.for_kernels(m), b, sums)
        if sums[1].max() <= _MASKED:
            return
    logs, spread = _log_scores(tile, m)
    if tile.compiles(m):
        _fill_compiled(tile, packed(logs.T), np.arange(tile.size, dtype=np.intp), b, sums)
        return
    sums[0], sums[1] = tile.flat(logs).take(tile.at_label), spread
    terms = np.multiply(logs, b, out=tile.buffer("work", logs.dtype))
    class_sum(np.exp(terms, out=terms), out=sums[2])
    dtype = logs.dtype if tile.n_classes <= _SHORT_SUM else np.float64
    terms *= logs
    sums[3] = np.einsum("ki->i", terms, dtype=dtype)
    sums[4] = np.einsum("ki,ki->i", terms, logs, dtype=dtype)
    if third:
        terms *= logs
        sums[5] = np.einsum("ki,ki->i", terms, logs, dtype=dtype)


def _fill_compiled(tile: Tile, block: Array, rows: Array, b: float, sums: Floats) -> None:
    assert tile.kernels is not None
    kernel = tile.kernels.moments_narrow if tile.narrow else tile.kernels.moments_wide
    kernel(block, rows, tile.labels, np.float32(b), sums)


def _log_scores(tile: Tile, m: int) -> tuple[Array, Array]:
    """Return log-probabilities, shifted to a maximum of 0, and each row's range.

    No temperature can lift a hard zero. Where a member's other probabilities go far below what
    smoothing would add, its zeros are underflow, and become half its least positive value:
    smoothing would erase the tail that a temperature needs, and mixing would then seem to help.
    Elsewhere, as for a forest, rows that hold a zero are smoothed. Neither looks at the labels.
    """
    scores = tile.read(m)
    logs = tile.buffer("logs", scores.dtype)
    if tile.predictions.kinds[m] == "probs":
        scores = np.log(scores, out=logs)
        if logs.min() == -math.inf:
            least = tile.predictions._least_positive[m]
            if least < SMOOTHING / tile.n_classes / 10:
                logs[np.isneginf(logs)] = math.log(least) - math.log(2)
    lowest, highest = tile.extremes(scores)
    np.subtract(scores, highest, out=logs)
    spread = highest - lowest
    if spread.max() > _MASKED:
        hard = spread > _MASKED
        part = logs[:, hard].astype(np.float64)
        part = smooth(part - np.log(class_sum(np.exp(part))), tile.n_classes)
        logs[:, hard] = part - part.max(axis=0)
        spread[hard] = -logs[:, hard].min(axis=0)
    return logs, spread
