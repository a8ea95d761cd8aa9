"""The outline that every method has."""

import dataclasses
from typing import ClassVar

from torch import Tensor

from pacdiag.torch.tasks import Task


@dataclasses.dataclass(frozen=True)
class Method:
    """A method's options are its fields. The trainer owns the loop, the devices and the state."""

    #: As in ``pacdiag train --method``.
    name: ClassVar[str]
    #: True if the members' losses depend on each other, so that all must see the same batch.
    _coupled: ClassVar[bool] = False

    def _objective(self, terms: Tensor, member_losses: Tensor, task: Task) -> Tensor:
        """Return what a step differentiates, from the [members, batch] terms and their means.

        It adds up over the members, so that a learning rate and a weight decay mean the same for
        any number of them.
        """
        return member_losses.sum()
