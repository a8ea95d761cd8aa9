"""``Bound``: what every entry of the registry states about itself."""

from abc import ABC, abstractmethod

from pacdiag.bounds.bounded_loss import BoundedLoss
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.request import Request

PRIOR_FIXED = "The prior was chosen without them."


class Bound(ABC):
    """One way to certify an ensemble.

    `certify` refuses whatever the attributes do not allow, so `certificate` need not check it.
    By default a bound needs held-out examples and weights fixed in advance. Every bound must hold
    with ``groups=``, where its n is ``grouping_of(request.scores).count``.
    """

    #: As in ``bound="direct"``. Two bounds may share a name if they have no loss in common.
    name: str
    losses: tuple[type[BoundedLoss], ...]
    #: The predictors that it covers, of those that the loss has.
    predictors: tuple[str, ...] = ("average", "vote")
    #: The predictor that naming this bound implies. None leaves the choice to the loss.
    default_predictor: str | None = None
    #: The values of ``inequality=`` that it chooses between. The first is its default.
    inequalities: tuple[str, ...] = ()
    #: The keywords of `certify` that it reads from ``request.options``.
    options: tuple[str, ...] = ()
    #: The option, if any, that selects this bound where none is named.
    implied_by: str | None = None
    #: Whether it holds at given weights that were tuned on the same examples.
    allows_tuned_weights: bool = False
    #: Whether it ignores the given weights, and certifies others that it tunes.
    tunes_own_weights: bool = False
    #: Whether it honours a mask of the examples that each member never trained on.
    allows_out_of_bag: bool = False
    #: Whether the examples are those that the members were trained on.
    on_training_data: bool = False

    @abstractmethod
    def certificate(self, request: Request) -> Certificate:
        """Compute the bound, and return it through ``request.answer``."""
