"""Stochastic-gradient Langevin dynamics, and its form with momentum."""

import bisect
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from pacdiag._errors import check_count, check_fraction, check_not_negative, check_positive
from pacdiag.torch.engine.method import Method
from pacdiag.torch.methods.snapshots import Collector


class Langevin(Optimizer):
    """With e = lr / n, and g the gradient of the log posterior, which is -n times that given:

    ``u = momentum u + sqrt(e) g + sqrt(2 (1 - momentum) temperature) z`` and ``w += sqrt(e) u``.
    """

    def __init__(self, parameters: Iterable[Tensor], **settings: float) -> None:
        super().__init__(parameters, settings)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        root, momentum = math.sqrt(group["lr"] / group["n"]), group["momentum"]
        noise_sd = math.sqrt(2 * (1 - momentum) * group["temperature"])
        for weights in group["params"]:
            if weights.grad is None:
                continue
            push = torch.randn_like(weights) * noise_sd
            push.add_(weights.grad, alpha=-root * group["n"])
            if momentum:
                state = self.state[weights]
                state["velocity"] = push.add_(state.get("velocity", 0), alpha=momentum)
            weights.add_(push, alpha=root)


class _Stepper(Collector):
    method: "SGLD"

    def _set_up(self) -> None:
        method, total = self.method, self.plan.epochs * self.steps_per_epoch
        if self.plan.optimizer or self.plan.schedule:
            raise method._refusal(
                "optimizer" if self.plan.optimizer else "schedule",
                f"{method.name} has its own update: set its lr, and no optimizer or schedule.",
            )
        usual_rate = 0.015 if method.momentum else 0.05
        if not self.task.classifies:  # regression losses have no bound on their gradients
            usual_rate /= 5
        self._make_optimizer = partial(
            Langevin,
            lr=method.lr or usual_rate,
            momentum=method.momentum,
            temperature=method.temperature,
            n=self.feeder.n_labels,
        )
        self.make_schedule = None
        first = 0 if method.cyclical else math.floor(method.burn_in * total)
        self._keep_evenly(first, total, "steps after the burn-in")
        if method.cyclical:
            factor = partial(_cycle, [0, *sorted(self._kept_steps)])
            self.make_schedule = lambda optimizer, _: LambdaLR(optimizer, factor)

    def finish(self) -> list[nn.Module]:
        return [self._refreshed(member) for member in super().finish()]


def _cycle(edges: list[int], step: int) -> float:
    """Return the share of the rate, which falls along a cosine from each edge to the next."""
    after = bisect.bisect_right(edges, step)
    if after == len(edges):  # the run is over
        return 1.0
    start, stop = edges[after - 1], edges[after]
    return (1 + math.cos(math.pi * (step - start) / (stop - start))) / 2


@dataclass(frozen=True, kw_only=True)
class SGLD(Method):
    """``"sgld"``: evenly spaced states of ``chains`` noisy gradient descents, after ``burn_in``.

    With n labels, ``lr`` is n times the step size, and so compares with SGD's. The target is the
    posterior to the power 1 / ``temperature``; no correction removes the bias of a finite step. If
    ``cyclical``, the step falls along a cosine before each member is taken, and there is no
    burn-in. A ``momentum`` above 0 makes this SGHMC.
    """

    name = "sgld"
    _stepper = _Stepper
    _bayesian = True
    _distributable = False
    _takes_optimizer = False

    lr: float | None = None
    momentum: float = 0.0
    temperature: float = 1.0
    cyclical: bool = False
    burn_in: float = 0.5
    chains: int = 1

    def __post_init__(self) -> None:
        check_not_negative("temperature", self.temperature)
        if self.lr is not None:
            check_positive("lr", self.lr)
        if self.momentum:
            check_fraction("momentum", self.momentum)
        if self.burn_in:
            check_fraction("burn_in", self.burn_in)

    def _networks(self, members: int) -> int:
        return min(check_count("chains", self.chains), members)

    def _prior_sd(self) -> float:
        return 1.0


@dataclass(frozen=True, kw_only=True)
class SGHMC(SGLD):
    """``"sghmc"``: the same, with momentum."""

    name = "sghmc"

    momentum: float = 0.9
