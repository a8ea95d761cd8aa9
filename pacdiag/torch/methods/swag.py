"""Stochastic weight averaging, and the Gaussians fitted to the same iterates."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_count, check_fraction, check_positive
from pacdiag.torch.engine.method import Method, Stepper
from pacdiag.torch.engine.modules import flat, with_weights
from pacdiag.torch.engine.optimizers import Recipe
from pacdiag.torch.engine.schedules import ramp
from pacdiag.torch.engine.tasks import Task

_LEAST_VARIANCE = 1e-6


class _Averager(Stepper):
    """Keeps the running mean of the late weights, as [networks, weights]."""

    method: "SWA"

    def _set_up(self) -> None:
        self._skipped = math.floor(self.method.start * self.plan.epochs)

    def after_epoch(self, epoch: int) -> None:
        if epoch > self._skipped:
            weights = torch.stack([flat(network) for network in self.ensemble])
            self._collect(weights, epoch - self._skipped)

    def _collect(self, weights: Tensor, count: int) -> None:
        before = self.state.get("mean", weights)
        self.state["mean"] = before + (weights - before) / count

    def finish(self) -> list[nn.Module]:
        return [self._member(0, self.state["mean"][0])]

    def _member(self, run: int, weights: Tensor) -> nn.Module:
        return self._refreshed(with_weights(self.ensemble[run], weights))


class _GaussianFitter(_Averager):
    """Also keeps the weights' variance, and their last deviations from the mean."""

    method: "SWAG"

    def _set_up(self) -> None:
        super()._set_up()
        if self.plan.epochs - self._skipped < 2:
            raise InputError(
                "SWAG needs two epochs after its start, to see the weights vary.",
                code="run_too_short",
                method=self.method.name,
            )

    def _collect(self, weights: Tensor, count: int) -> None:
        state = self.state
        from_old_mean = weights - state.get("mean", weights)
        super()._collect(weights, count)
        deviation = weights - state["mean"]
        # This is Welford's update, which does not cancel.
        squares = (count - 1) * state.get("variance", 0) + from_old_mean * deviation
        state["variance"] = squares / count
        deviations = [*state.get("deviations", []), deviation]
        state["deviations"] = deviations[-self.method.rank :]

    def finish(self) -> list[nn.Module]:
        self.origins = sorted(m % len(self.ensemble) for m in range(self.plan.members))
        return [self._member(run, self._draw(run)) for run in self.origins]

    def _draw(self, run: int) -> Tensor:
        mean: Tensor = self.state["mean"][run]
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
    _stepper: ClassVar[type[Stepper]] = _Averager

    start: float = 0.54

    def __post_init__(self) -> None:
        check_fraction("start", self.start)

    def _networks(self, members: int) -> int:
        return 1

    def _recipe(self, task: Task) -> Recipe:
        schedule = partial(ramp, self.start / 2, 0.9 * self.start, 0.2)
        if task.classifies:
            return Recipe("sgd", lr=0.05, weight_decay=5e-4, schedule=schedule)
        return Recipe("adam", lr=0.01, schedule=schedule)  # these gradients have no bound


@dataclass(frozen=True, kw_only=True)
class SWAG(SWA):
    """``"swag"``: draws around that mean, with covariance ``scale (V + D'D / (K - 1))``.

    V is the weights' variance, at least 1e-6, and the rows of D are their last K <= ``rank``
    deviations from the running mean. Each draw gets its own BatchNorm statistics.
    """

    name = "swag"
    _stepper = _GaussianFitter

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
