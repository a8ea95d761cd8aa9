"""Training with the second-order loss."""

from dataclasses import dataclass

from torch import Tensor

from pacdiag._errors import check_choice, check_not_negative
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.tasks import Task
from pacdiag.torch.losses import emphasis, second_order_loss, squared_objective


@dataclass(frozen=True, kw_only=True)
class SecondOrder(Method):
    """``"second-order"``: the members share their batches, and are rewarded for diversity.

    The options are those of `pacdiag.torch.second_order_loss`. For ``task="regression"`` the loss
    is the squared one, whatever ``loss`` says.
    """

    name = "second-order"
    _coupled = True

    tight: bool = True
    diversity_weight: float = 1.0
    loss: str = "log"

    def __post_init__(self) -> None:
        check_not_negative("diversity_weight", self.diversity_weight)
        check_choice("loss", self.loss, ("log", "zero_one"))

    def _objective(self, terms: Tensor, member_losses: Tensor, task: Task) -> Tensor:
        weight = self.diversity_weight
        if task.squared:
            return len(terms) * squared_objective(terms, weight)
        if self.loss == "zero_one":
            check_choice("With loss='zero_one', task", task.name, ("classification",))
            loss = second_order_loss(log_likelihoods=terms, loss=self.loss, diversity_weight=weight)
            return len(terms) * loss
        if weight == 0:
            return member_losses.sum()
        return (terms * emphasis(terms, self.tight, weight)).sum() * (-len(terms) / terms.numel())
