"""PAC-Bayes bounds on the log loss. Each holds for all weights at once, and so for tuned ones."""

from abc import abstractmethod

from pacdiag.bounds.base import PRIOR_FIXED, Bound
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.request import Request
from pacdiag.bounds.smoothed_log_loss import (
    MOMENT_INEQUALITIES,
    SmoothedLogLoss,
    Variable,
    Variables,
)
from pacdiag.numerics.inequalities import kl_divergence


class _LogLossBound(Bound):
    losses = (SmoothedLogLoss,)
    predictors = ("average",)
    inequalities = MOMENT_INEQUALITIES
    allows_tuned_weights = True

    @abstractmethod
    def variable(self, variables: Variables) -> Variable:
        """Pick the variable whose true mean is bounded."""

    def certificate(self, request: Request) -> Certificate:
        assert isinstance(request.loss, SmoothedLogLoss)
        variable = self.variable(request.loss.variables(request.weights))
        kl = kl_divergence(request.weights, request.scores.prior)
        limit = request.loss.limit_on(variable, kl, request.delta, request.inequality)
        return request.answer(self.name, limit, PRIOR_FIXED, kl=kl)


class FirstOrder(_LogLossBound):
    """The mixture's loss is at most that of one member drawn by weight."""

    name = "first_order"

    def variable(self, variables: Variables) -> Variable:
        return variables.first_order


class SecondOrder(_LogLossBound):
    """The same, less the diversity of two members drawn by weight (Masegosa 2020)."""

    name = "second_order"

    def variable(self, variables: Variables) -> Variable:
        return variables.second_order
