"""The outline that every method has.

A method's file holds its options, as a `Method`, and what it does differently, as a subclass of
`Stepper`. The loop, the devices and the checkpoints are the same for all.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from torch import Tensor, nn

from pacdiag.torch.engine.tasks import Task
from pacdiag.torch.recipes import Recipe

if TYPE_CHECKING:
    from pacdiag.torch.engine.stepping import Stepper


@dataclasses.dataclass(frozen=True)
class Method:
    """A method's options are its fields."""

    #: As in ``pacdiag train --method``.
    name: ClassVar[str]
    _stepper: ClassVar[type[Stepper] | None] = None
    #: True if a step takes one batch for all the networks, and not one each.
    _coupled: ClassVar[bool] = False
    #: True if it approximates a posterior, and so needs a likelihood and takes no weight decay.
    _bayesian: ClassVar[bool] = False
    #: True if several processes can share its batches.
    _distributable: ClassVar[bool] = True

    def _networks(self, members: int) -> int:
        """Return how many networks are trained, for this many members."""
        return members

    def _needs_factory(self) -> bool:
        """Say whether the networks must be new, since a guarantee rests on what they have seen."""
        return False

    def _prior_sd(self) -> float | None:
        """Return the prior's standard deviation where the user gives none."""
        return None

    def _recipe(self, task: Task) -> Recipe | None:
        """Return its own optimiser and schedule, for where the user gives none."""
        return None

    def _objective(self, terms: Tensor, member_losses: Tensor, task: Task) -> Tensor:
        """Return what a step differentiates, from the [members, batch] terms and their means.

        It adds up over the members, so that a learning rate and a weight decay mean the same for
        any number of them.
        """
        return member_losses.sum()

    def _dress(self, member: nn.Module, seed: int) -> None:
        """Give a finished member what its weights do not hold."""

    def _doubt(self, diagnostics: dict[str, float]) -> str | None:
        """Return a warning about a finished run, if there is cause."""
        return None
