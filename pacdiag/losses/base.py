"""``Loss``: what the measures and the bounds may ask of any loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.numerics.grouping import Grouping
from pacdiag.scoring.scores import Scores

_L = TypeVar("_L", bound="Loss")
_SHARED: WeakKeyDictionary[Scores, dict[type, Any]] = WeakKeyDictionary()


class Terms(NamedTuple):
    """The decomposition of each example's loss, under the names that `Decomposition` uses."""

    gibbs_loss: Floats
    ensemble_loss: Floats
    jensen_gap: Floats
    diversity: Floats
    tight_diversity: Floats | None
    #: Where the ensemble had to break a tie, if it can have ties.
    tied: Array | None = None


class Loss(ABC):
    """A loss, applied to one table of scores.

    The class describes the loss, and an instance computes it. Every ``weights`` below has one
    entry per member and sums to 1. Every mean is over the independent units of ``grouping``.
    """

    #: As in ``loss="log"``.
    name: ClassVar[str]
    #: As it starts an error message, and as reports and figures call it.
    title: ClassVar[str]
    label: ClassVar[str]
    #: None for a share of the examples.
    unit: ClassVar[str | None]
    #: How the members are combined: "average", "vote" or "mean".
    predictor: ClassVar[str]
    #: True if the loss has the labels' scale, so that a tolerance is a share of the best loss.
    relative_tolerance: ClassVar[bool] = False
    #: True if its diversity is the whole Jensen gap, so that there is no tighter form to report.
    gap_is_diversity: ClassVar[bool] = False

    #: A subclass sets these two in its constructor.
    grouping: Grouping
    n_members: int

    @staticmethod
    @abstractmethod
    def suits(scores: Scores) -> bool:
        """Say whether this kind of prediction has this loss, given labels."""

    @classmethod
    @abstractmethod
    def read(cls: type[_L], scores: Scores, needed_for: str) -> _L:
        """Take the columns that the loss needs, or raise `Unavailable`. Callers use `of`."""

    @classmethod
    def of(cls: type[_L], scores: Scores, needed_for: str) -> _L:
        """Return the loss on a table. ``needed_for`` starts the message if it has none."""
        shared = _SHARED.get(scores, {})
        if cls not in shared:
            shared[cls] = cls.read(scores, needed_for)
        loss: _L = shared[cls]
        return loss

    @classmethod
    def tolerance_unit(cls, reference_loss: float) -> float:
        """Return the change in loss that a tolerance of 1 stands for."""
        return reference_loss if cls.relative_tolerance else 1.0

    @abstractmethod
    def member_losses(self, members: int | slice = slice(None)) -> Array:
        """Return the loss on each example: of all members, [members, examples], or of one."""

    @cached_property
    def mean_member_losses(self) -> Floats:
        return self.grouping.mean(self.member_losses())

    @property
    def best_member(self) -> int:
        return int(np.argmin(self.mean_member_losses))

    @abstractmethod
    def ensemble_losses(self, weights: Floats) -> Floats:
        """Return the ensemble's loss on each example."""

    @abstractmethod
    def terms(self, weights: Floats) -> Terms:
        """Split the ensemble's loss on each example."""

    @abstractmethod
    def corollary_5_margins(self, weights: Floats, terms: Terms) -> Floats | None:
        """Return terms whose mean is positive if diversity alone beats the best member."""

    @abstractmethod
    def mean_losses_at(self, candidates: Floats) -> Floats:
        """Return the ensemble's mean loss at each row of weights, [candidates, members]."""

    @abstractmethod
    def mean_losses_adding_each(self, kept: Sequence[int]) -> Floats:
        """Return, for each member, the mean loss of it and the kept ones at equal weights.

        This reads the table once, and not once per member.
        """

    @abstractmethod
    def losses_without_each(self, weights: Floats) -> Iterator[Floats]:
        """Yield each example's loss without the first member, then without the second, and so on.

        The others keep their relative weights, so two members at least must have some. This reads
        the table a few times, and not once per member.
        """


@contextmanager
def sharing_losses(scores: Scores) -> Iterator[None]:
    """Make `Loss.of` return one object per loss for this table, until the block ends.

    Several measures then share what a loss has computed, such as its optimal weights. It is
    dropped afterwards, because it takes as much memory as a column of the table.
    """
    _SHARED[scores] = {}
    try:
        yield
    finally:
        _SHARED.pop(scores, None)


def without(weights: Floats, member: int) -> Floats:
    """Return the weights with one member's set to 0, renormalised."""
    rest = weights.copy()
    rest[member] = 0
    return np.asarray(rest / rest.sum())
