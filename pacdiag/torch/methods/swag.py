"""Stochastic weight averaging, and the Gaussians fitted to the same iterates."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_count, check_fraction, check_positive
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import flat, with_weights
from pacdiag.torch.engine.schedules import ramp
from pacdiag.torch.engine.stepping import Stepper
from pacdiag.torch.engine.tasks import Task
from pacdiag.torch.recipes import Recipe

_LEAST_VARIANCE = 1e-6


class _Stepper(Stepper):
    method: "SWA"

    def _set_up(self) -> None:
        self._skipped = math.floor(self.method.start * self.plan.epochs)
        if isinstance(self.method, SWAG) and self.plan.epochs - self._skipped < 2:
            raise InputError("SWAG needs two epochs after its start, to see the weights vary.")

    def after_epoch(self, epoch: int) -> None:
        if (count := epoch - self._skipped) < 1:
            return
        weights, state = torch.stack([flat(network) for network in self.ensemble]), self.state
        before = state.get("mean", weights)
        mean = state["mean"] = before + (weights - before) / count
        if isinstance(self.method, SWAG):  # Welford's update, which does not cancel
            squares = (count - 1) * state.get("variance", 0) + (weights - before) * (weights - mean)
            state["variance"] = squares / count
            state["deviations"] = [*state.get("deviations", []), weights - mean][
                -self.method.rank :
            ]

    def finish(self) -> list[nn.Module]:
        if not isinstance(self.method, SWAG):
            self.origins = [0]
        else:
            self.origins = sorted(m % len(self.ensemble) for m in range(self.plan.members))
        return [
            self._refreshed(with_weights(self.ensemble[r], self._draw(r))) for r in self.origins
        ]

    def _draw(self, run: int) -> Tensor:
        mean: Tensor = self.state["mean"][run]
        if not isinstance(self.method, SWAG):
            return mean
        rows = torch.stack([deviations[run] for deviations in self.state["deviations"]])
        diagonal: Tensor = self.state["variance"][run].clamp(min=_LEAST_VARIANCE).sqrt()
        low_rank: Tensor = torch.randn_like(rows[:, 0]) @ rows / math.sqrt(len(rows) - 1)
        return mean + math.sqrt(self.method.scale) * (diagonal * torch.randn_like(mean) + low_rank)


@dataclass(frozen=True, kw_only=True)
class SWA(Method):
    """``"swa"``: one member, the mean of the weights at each epoch's end after ``start``.

    ``start`` is a share of the epochs. BatchNorm's statistics are computed afresh.
    """

    name = "swa"
    _stepper = _Stepper

    start: float = 0.54

    def __post_init__(self) -> None:
        check_fraction("start", self.start)

    def _networks(self, members: int) -> int:
        return 1

    def _recipe(self, task: Task) -> Recipe:
        steep = task.kind == "means"  # regression losses have no bound on their gradients
        rule = Recipe("adam", 0.01) if steep else Recipe("sgd", 0.05, 5e-4)
        return rule._replace(schedule=partial(ramp, self.start / 2, 0.9 * self.start, 0.2))


@dataclass(frozen=True, kw_only=True)
class SWAG(SWA):
    """``"swag"``: draws around that mean, with covariance ``scale (V + D'D / (K - 1))``.

    V is the weights' variance, at least 1e-6, and the rows of D are their last K <= ``rank``
    deviations from the running mean. Each draw gets its own BatchNorm statistics.
    """

    name = "swag"

    rank: int = 20
    scale: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("rank", self.rank, 2)
        check_positive("scale", self.scale)


@dataclass(frozen=True, kw_only=True)
class MultiSWAG(SWAG):
    """``"multiswag"``: the members are shared out among the SWAGs of independent ``runs``."""

    name = "multiswag"

    runs: int = 3

    def _networks(self, members: int) -> int:
        return min(check_count("runs", self.runs), members)
