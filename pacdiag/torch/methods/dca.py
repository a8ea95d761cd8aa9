"""Deep combinatorial aggregation (Shen and Cremers), and the average of its copies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_choice, check_count
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import called_with, copied
from pacdiag.torch.engine.stepping import Stepper
from pacdiag.torch.engine.tasks import Task, gaussian_parts
from pacdiag.torch.losses import widened
from pacdiag.torch.recipes import Recipe

_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def _tensors(module: nn.Module, prefix: str = "", recurse: bool = True) -> dict[str, Tensor]:
    return dict(
        chain(module.named_parameters(prefix, recurse), module.named_buffers(prefix, recurse))
    )


def components(network: nn.Module, granularity: str) -> list[list[str]]:
    """Name the tensors of each component. Those of no component are shared by all copies."""
    parts = [_tensors(network)]
    if granularity in ("channel", "layer"):
        layers = (pair for pair in network.named_modules() if isinstance(pair[1], _LAYERS))
        parts = [_tensors(layer, name) for name, layer in layers]
    elif granularity != "model":
        parts = [_tensors(network, recurse=False)]
        for name, stage in network.named_children():
            inner = (
                list(stage.named_children())
                if isinstance(stage, nn.Sequential | nn.ModuleList)
                else []
            )
            if granularity == "block" and inner and all(list(b.children()) for _, b in inner):
                parts += [_tensors(block, f"{name}.{own}") for own, block in inner]
            else:
                parts.append(_tensors(stage, name))
    known = _tensors(network)  # tied weights are listed once
    return [names for part in parts if (names := [name for name in part if name in known])]


class _Stepper(Stepper):
    method: "DCA"

    def _set_up(self) -> None:
        self._components = components(self.ensemble[0], self.method.granularity)
        if not self._components:
            raise InputError("DCA by channel or layer needs a linear or convolutional layer.")
        for network in self.ensemble:
            network.load_state_dict(self.ensemble[0].state_dict())
        self._copies = [_tensors(network) for network in self.ensemble]
        self._last: Tensor | None = None
        self._picked: dict[str, list[Tensor]] = {}

    def _check_optimizer(self) -> None:
        super()._check_optimizer()
        for group in self.optimizer.param_groups:
            if isinstance(self.optimizer, torch.optim.SGD) and group["fused"]:
                # Fused SGD fails if some weights have had a step, and others not yet.
                for weights in group["params"]:
                    self.optimizer.state[weights]["momentum_buffer"] = torch.zeros_like(weights)

    def _pick(self) -> dict[str, Tensor]:
        chosen, size = {}, len(self._copies)
        for names in self._components:
            if self.method.granularity != "channel":
                copy = self._copies[int(torch.randint(size, ()))]
                chosen.update({name: copy[name] for name in names})
                continue
            first = self._copies[0][names[0]]
            picks = torch.randint(size, first.shape[:1], device=first.device)
            for name in names:
                stacked = torch.stack([copy[name] for copy in self._copies])
                chosen[name] = stacked[picks, torch.arange(len(picks), device=picks.device)]
                if torch.is_grad_enabled():
                    self._picked.setdefault(name, []).append(picks)
        return chosen

    def _pass(self, inputs: Tensor) -> Tensor:
        self._outputs: Tensor = widened(called_with(self.ensemble[0], self._pick(), inputs))
        return self._outputs[None]

    def _gradients(
        self, inputs: Sequence[Tensor], labels: Sequence[Tensor], share: float
    ) -> Tensor:
        size, self._last, self._picked = len(self._copies), None, {}
        if self.method.consistency and size > 1:
            with torch.no_grad(), self._autocast():
                self._last = self._pass(inputs[0])[0]
        passes = [
            self._backward(self._pass, inputs[0], labels[0][None], share / size)
            for _ in range(size)
        ]
        return torch.stack(passes).mean(0)

    def _objective(self, terms: Tensor, losses: Tensor) -> Tensor:
        if self._last is None:
            return losses.sum()
        last, self._last = self._last, self._outputs.detach()
        return losses.sum() + divergence(last, self._outputs, self.task)

    def _update(self) -> None:
        """A layer that was not picked has no gradient. A channel has, so it is put back."""
        kept = [
            (copy[name], copy[name].detach().clone(), (torch.stack(picks) == index).any(0))
            for name, picks in self._picked.items()
            for index, copy in enumerate(self._copies)
        ]
        super()._update()
        with torch.no_grad():
            for weights, before, used in kept:
                weights.copy_(torch.where(used.view(-1, *[1] * (before.ndim - 1)), weights, before))

    def finish(self) -> list[nn.Module]:
        network, size = self.ensemble[0], len(self._copies)
        with torch.no_grad():
            if isinstance(self.method, DCWA):
                names = chain.from_iterable(self._components)
                stacks = {
                    name: torch.stack([copy[name] for copy in self._copies]) for name in names
                }
                return [copied(network, {k: v.sum(0) / size for k, v in stacks.items()})]
            if self.method.granularity == "model":
                return [copied(self.ensemble[m % size]) for m in range(self.plan.members)]
            drawn = [copied(network, self._pick()) for _ in range(self.plan.members)]
        return drawn if size == 1 else [self._refreshed(member) for member in drawn]


def divergence(first: Tensor, second: Tensor, task: Task) -> Tensor:
    """Return the mean KL of two passes' predictions or, for plain means, their squared distance."""
    if task.squared:
        return (first - second).square().mean()
    if task.kind == "means":
        (mean, log_sd), (other, log_other) = gaussian_parts(first), gaussian_parts(second)
        spread = ((2 * log_sd).exp() + (mean - other).square()) / (2 * log_other).exp()
        return (log_other - log_sd + (spread - 1) / 2).mean()
    if first.ndim == 1 or first.shape[-1] == 1:  # log-odds
        first, second = (nn.functional.pad(x.view(-1, 1), (1, 0)) for x in (first, second))
    logs = first.log_softmax(-1)
    return (logs.exp() * (logs - second.log_softmax(-1))).sum(-1).mean()


@dataclass(frozen=True, kw_only=True)
class DCA(Method):
    """``"dca"``: each component has several ``copies``, and a member picks one of each.

    The ``granularity`` is an output "channel" or a "layer" of the linear and convolutional layers,
    with all else shared; a "stage", which is a direct child of the network; a "block", which is a
    composite part of a stage; or the "model". A step makes one pass for each copy. With
    ``consistency``, each pass also pays its KL divergence from the one before.
    """

    name = "dca"
    _stepper = _Stepper
    _coupled = True
    _distributable = False

    granularity: str = "layer"
    copies: int = 5
    consistency: bool = True

    def __post_init__(self) -> None:
        check_choice(
            "granularity", self.granularity, ("channel", "layer", "block", "stage", "model")
        )

    def _networks(self, members: int) -> int:
        return check_count("copies", self.copies)

    def _prior_sd(self) -> float:
        return math.sqrt(0.1)  # a weight decay of 10 / n

    def _recipe(self, task: Task) -> Recipe:
        rule = Recipe("adam", 0.01) if task.kind == "means" else Recipe("sgd", 0.1)
        return rule._replace(schedule="ramp")


@dataclass(frozen=True, kw_only=True)
class DCWA(DCA):
    """``"dcwa"``: one member, the mean of the copies. It suits channels and layers."""

    name = "dcwa"
