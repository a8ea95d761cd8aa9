"""The majority-vote bounds on the error rate. Each holds for all weights at once."""

import math
from collections.abc import Callable

from pacdiag.bounds import vote_formulas as formulas
from pacdiag.bounds.base import PRIOR_FIXED, Bound
from pacdiag.bounds.bounded_loss import Limit
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.error_rate import ErrorRate
from pacdiag.bounds.request import Request
from pacdiag.bounds.voters import Moments


class VoteBound(Bound):
    """A formula in the moments of the members' errors.

    ``empirical`` is what the formula would give if the sample's rates were the true ones. A bound
    that is ``tunable`` can be minimised by `fit_weights`.
    """

    losses = (ErrorRate,)
    default_predictor = "vote"
    allows_tuned_weights = True
    allows_out_of_bag = True

    def __init__(
        self,
        name: str,
        formula: Callable[[Moments, float], float],
        empirical: Callable[[Moments], float] = formulas.empirical_c_bound,
        *,
        inequality: str = "kl",
        predictors: tuple[str, ...] = ("vote",),
        options: tuple[str, ...] = (),
        needs_pairs: bool = True,
        needs_variances: bool = False,
        tunable: bool = True,
    ) -> None:
        self.name, self.formula, self.empirical = name, formula, empirical
        self.inequality, self.predictors, self.options = inequality, predictors, options
        self.needs_pairs, self.needs_variances, self.tunable = needs_pairs, needs_variances, tunable

    def n_examples(self, moments: Moments) -> int:
        """Return the fewest examples behind any rate that the formula uses."""
        return min(moments.n_single, moments.n_pair) if self.needs_pairs else moments.n_single

    def applies(self, moments: Moments) -> bool:
        n = moments.n_pair if self.needs_pairs else moments.n_single
        return n > 0 and moments.kl < math.inf

    def value(self, moments: Moments, delta: float) -> float:
        if not self.applies(moments):
            return 1.0
        return min(max(self.formula(moments, delta), 0.0), 1.0)

    def certificate(self, request: Request) -> Certificate:
        assert isinstance(request.loss, ErrorRate)
        loss, assumptions = request.loss, [PRIOR_FIXED]
        if (unlabelled := request.options.get("unlabelled")) is not None:
            voters = loss.voters(request.predictor).pooled(request.scores, unlabelled)
            moments, n_unlabelled = voters.moments(request.weights), unlabelled.n_examples
            assumptions.append(f"The same holds of {n_unlabelled:,} other, unlabelled ones.")
        elif self.needs_variances:
            moments = loss.voters(request.predictor).moments(request.weights)
        else:
            moments = loss.rates(request.predictor, request.weights)
        limit = Limit(self.value(moments, request.delta), self.empirical(moments), self.inequality)
        return request.answer(
            self.name, limit, *assumptions, kl=moments.kl, n_examples=self.n_examples(moments)
        )


_BOTH = ("vote", "average")
_BOUNDS = (
    VoteBound(
        "first_order",
        formulas.first_order,
        formulas.empirical_first_order,
        predictors=_BOTH,
        needs_pairs=False,
    ),
    VoteBound(
        "lambda",
        formulas.lambda_,
        formulas.empirical_first_order,
        inequality="lambda",
        predictors=_BOTH,
        needs_pairs=False,
    ),
    VoteBound("tandem", formulas.tandem, formulas.empirical_tandem, predictors=_BOTH),
    VoteBound(
        "disagreement",
        formulas.disagreement,
        formulas.empirical_disagreement,
        options=("unlabelled",),
    ),
    # The C-bounds are flat where they are vacuous, and rarely the tightest.
    VoteBound("c1", formulas.c1, tunable=False),
    VoteBound("c2", formulas.c2, tunable=False),
    VoteBound("ctd", formulas.ctd, tunable=False),
    VoteBound("cctnd", formulas.cctnd, predictors=_BOTH),
    VoteBound("ccpbb", formulas.ccpbb, inequality="bennett", needs_variances=True),
    VoteBound("ccpbub", formulas.ccpbub, inequality="unexpected_bernstein"),
    VoteBound("ccpbskl", formulas.ccpbskl, inequality="split_kl"),
)
VOTE_BOUNDS = {bound.name: bound for bound in _BOUNDS}
TUNABLE = tuple(bound.name for bound in _BOUNDS if bound.tunable)
