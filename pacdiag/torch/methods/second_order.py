"""Training with the second-order loss."""

from dataclasses import dataclass

from torch import Tensor

from pacdiag._errors import check_choice, check_not_negative
from pacdiag.torch.engine.masking import Labels, rescaled
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.tasks import Task
from pacdiag.torch.losses import LIKELIHOOD_LOSSES, SQUARED, TrainingLoss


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
        check_choice("loss", self.loss, LIKELIHOOD_LOSSES)

    def _loss_for(self, task: Task) -> TrainingLoss:
        return SQUARED if task.squared else LIKELIHOOD_LOSSES[self.loss]

    def _check_task(self, task: Task) -> None:
        names = [suited.name for suited in self._loss_for(task).tasks]
        check_choice("task", task.name, names, when=f"With loss={self.loss!r}, ")

    def _objective(
        self, terms: Tensor, member_losses: Tensor, labels: Labels, task: Task
    ) -> Tensor:
        loss = self._loss_for(task)
        return rescaled(loss.for_step(terms, self.tight, self.diversity_weight), labels)
