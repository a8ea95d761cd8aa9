"""What is to be certified, and the certificate that answers it."""

import math
from dataclasses import dataclass
from typing import Any

from pacdiag._errors import Unavailable
from pacdiag._types import Floats
from pacdiag.bounds.certificate import Certificate
from pacdiag.numerics.mixing import SMOOTHING
from pacdiag.scoring.scores import Scores, column, grouping_of

_INDEPENDENT = "The examples are independent draws from the distribution of the new data."
_GROUPED = "The groups are independent draws like new ones, and the loss is a group's average."
_HELD_OUT = "They played no part in training or choosing the members."
_OUT_OF_BAG = (
    "Those marked out of bag for a member played no part in training or choosing it, and were "
    "marked without looking at the data."
)


@dataclass(frozen=True)
class Request:
    """The validated arguments of `certify`, for one bound."""

    scores: Scores
    loss: str
    predictor: str
    weights: Floats
    delta: float
    inequality: str = "bernstein"
    smoothing: float = SMOOTHING

    @property
    def ceiling(self) -> float:
        """The largest loss that the predictor can have."""
        if self.loss == "zero_one":
            return 1.0
        purpose = "A log-loss certificate"
        if self.scores.kind == "means":
            raise Unavailable(f"{purpose} needs a bounded loss, which regression does not have.")
        column(self.scores, "log_likelihoods", purpose)
        if self.scores.n_classes is None:
            raise Unavailable(
                f"{purpose} needs the number of classes: pass classes= (--classes). Densities have "
                "no certificate, since their loss is unbounded."
            )
        return math.log(self.scores.n_classes) - math.log(self.smoothing)

    def answer(
        self,
        bound: str,
        value: float,
        empirical: float,
        *assumed: str,
        held_out: bool = True,
        **fields: Any,
    ) -> Certificate:
        """Fill in a certificate. ``assumed`` comes on top of independent, unseen data."""
        empirical = min(max(empirical, 0.0), self.ceiling)
        unseen = _HELD_OUT if self.scores.out_of_bag is None else _OUT_OF_BAG
        grouping = grouping_of(self.scores)
        independent = _GROUPED if grouping.grouped else _INDEPENDENT
        usual: dict[str, Any] = {
            "inequality": self.inequality,
            "weights": self.weights,
            "kl": 0.0,
            "n_examples": grouping.count,
            "assumptions": (independent, *[unseen] * held_out, *assumed),
        }
        return Certificate(
            value=value,
            loss=self.loss,
            bound=bound,
            among=(bound,),
            delta=self.delta,
            predictor=self.predictor,
            smoothing=self.smoothing if self.loss == "log" else None,
            empirical=empirical,
            slack=value - empirical,
            vacuous=value >= self.ceiling * (1 - 1e-12),
            **{**usual, **fields},
        )
