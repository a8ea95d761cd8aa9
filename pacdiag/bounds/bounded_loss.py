"""``BoundedLoss``: a loss in a form that has a ceiling, which every certificate needs."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from pacdiag._types import Array, Floats
from pacdiag.losses.base import Loss
from pacdiag.numerics.mixing import SMOOTHING
from pacdiag.scoring.scores import Scores

#: Starts the message where the scores lack what a count of the predictor's own losses needs.
DIRECT_CERTIFICATE = "A direct certificate"
_GAFFKE_IS_VALID = (
    "Gaffke's limit is valid, which rests on a preprint (Vlassis and Thomas, arXiv:2607.08415); "
    "the betting inequality does not need it."
)


class Limit(NamedTuple):
    """An upper limit on a true mean, the mean on the sample, and the inequality between them."""

    value: float
    empirical: float
    inequality: str


def assumptions_of(inequality: str) -> tuple[str, ...]:
    """Return what a result must disclose if it rests on this inequality."""
    return (_GAFFKE_IS_VALID,) if inequality == "gaffke" else ()


class BoundedLoss(ABC):
    """A bounded loss on one table of scores.

    An instance keeps what it has computed, so the certificates that share it share their passes
    over the table.
    """

    loss: ClassVar[type[Loss]]
    #: As the report's table of guarantees calls it.
    short_label: ClassVar[str]
    #: True if the loss is that of the smoothed predictor ``(1 - s) q + s / K``.
    is_smoothed: ClassVar[bool] = False
    #: The ways of combining the members that have this loss.
    predictors: ClassVar[tuple[str, ...]]

    def __init__(self, scores: Scores, smoothing: float = SMOOTHING) -> None:
        self.scores, self.smoothing = scores, smoothing

    @classmethod
    def default_predictor(cls, scores: Scores) -> str:
        return cls.predictors[0]

    @classmethod
    @abstractmethod
    def default_bounds(cls, scores: Scores, predictor: str, weights_fixed: bool) -> list[str]:
        """Name the bounds to use where the caller names none. No value in the data may matter."""

    @staticmethod
    @abstractmethod
    def of_uniform_guess(n_classes: int) -> float:
        """Return the expected loss of a predictor that knows nothing."""

    @property
    @abstractmethod
    def ceiling(self) -> float:
        """The largest loss that a predictor can have. Raises `Unavailable` if there is none."""

    @abstractmethod
    def member_losses(self, needed_for: str) -> Array:
        """Return the loss of each member on each example."""

    @abstractmethod
    def direct_limit(self, predictor: str, weights: Floats, delta: float, inequality: str) -> Limit:
        """Bound the predictor's true loss, at weights that were chosen without these examples.

        A loss that has an exact limit uses that in place of ``inequality``.
        """
