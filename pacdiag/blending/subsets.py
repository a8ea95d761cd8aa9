"""The search for a few members that do as well as the whole ensemble."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pacdiag._types import Floats
from pacdiag.losses.base import Loss

#: A size with more subsets than this is reached greedily, from the best of the size before.
_MOST_TRIED = 500


class Subset(NamedTuple):
    members: tuple[int, ...]
    mean_loss: float
    #: True if every subset of this size, and of each smaller one, was tried.
    exhaustive: bool


def best_subsets(loss: Loss) -> Iterator[Subset]:
    """Yield the best equally weighted subset found of each size, from 1 to all members but one.

    A greedy step reads the table once, so all of them together cost members^2 x examples.
    """
    n_members, exhaustive = loss.n_members, True
    kept: tuple[int, ...] = (loss.best_member,)
    for size in range(1, n_members):
        if size == 1:
            mean_losses = loss.mean_member_losses
        elif math.comb(n_members, size) <= _MOST_TRIED:
            subsets = list(itertools.combinations(range(n_members), size))
            mean_losses = loss.mean_losses_at(equal_weights(subsets, n_members))
            kept = subsets[mean_losses.argmin()]
        else:
            others = np.delete(np.arange(n_members), kept)
            mean_losses = loss.mean_losses_adding_each(kept)[others]
            kept, exhaustive = (*kept, int(others[mean_losses.argmin()])), False
        yield Subset(kept, float(mean_losses.min()), exhaustive)


def equal_weights(subsets: Sequence[Sequence[int]], n_members: int) -> Floats:
    """Return one row of weights per subset of the members."""
    weights = np.zeros((len(subsets), n_members))
    for row, members in zip(weights, subsets, strict=True):
        row[list(members)] = 1 / len(members)
    return weights
