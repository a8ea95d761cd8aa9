"""Making an optimiser, checking a user's, and describing or restoring it for a checkpoint."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pacdiag._errors import InputError, check_not_negative, check_positive
from pacdiag.torch.engine.schedules import Schedule

#: The entries of a parameter group that are no settings, or that vary by device.
_NOT_SETTINGS = ("params", "param_names", "fused", "foreach", "capturable")


class Recipe(NamedTuple):
    """How a network is trained, unless flags of the same names say otherwise."""

    optimizer: str = "adam"
    lr: float | None = None
    weight_decay: float = 0.0
    schedule: str | Schedule = "cosine"
    batch_size: int = 128

    def make_optimizer(self, parameters: list[nn.Parameter]) -> Optimizer:
        usual_rate = 1e-3 if self.optimizer == "adam" else 0.1
        rate = check_positive("--lr", usual_rate if self.lr is None else self.lr)
        decay = check_not_negative("--weight-decay", self.weight_decay)
        if self.optimizer == "adam":
            return torch.optim.Adam(parameters, rate, weight_decay=decay, fused=True)
        return torch.optim.SGD(parameters, rate, 0.9, weight_decay=decay, nesterov=True, fused=True)


def checked(optimizer: object) -> Optimizer:
    """Return what a user's function made, if the loop can step it."""
    if not isinstance(optimizer, Optimizer):
        raise InputError(
            "optimizer must be a function from the parameters to an Optimizer.",
            code="bad_option",
            option="optimizer",
        )
    if isinstance(optimizer, torch.optim.LBFGS):
        raise InputError(
            "LBFGS cannot be used: it needs a closure, and couples the members.",
            code="bad_option",
            option="optimizer",
        )
    return optimizer


def drop_weight_decay(optimizer: Optimizer, *, from_user: bool) -> None:
    """Leave the weight decay to a prior. One that the user chose is refused, not dropped."""
    for group in optimizer.param_groups:
        if from_user and group.get("weight_decay"):
            raise InputError(
                "The prior is already a weight decay, of 1 / (n prior_sd^2). Give the "
                "optimizer none, and set prior_sd (--prior-sd).",
                code="weight_decay_with_prior",
                option="optimizer",
            )
        group["weight_decay"] = 0


def add_weight_decay(parameters: Iterable[nn.Parameter], decay: float) -> None:
    """Add ``decay`` times the weights to their gradients, where they have any."""
    gradients, weights = [], []
    for parameter in parameters:
        if parameter.grad is not None:
            gradients.append(parameter.grad)
            weights.append(parameter.detach())
    torch._foreach_add_(gradients, weights, alpha=decay)


def learning_rate(optimizer: Optimizer) -> float:
    """Return the first parameter group's rate."""
    return float(optimizer.param_groups[0]["lr"])


def settings_of(optimizer: Optimizer) -> dict[str, Any]:
    """Return what a resumed run's optimiser must have in common with this one."""
    settings: dict[str, Any] = {"optimizer": type(optimizer).__name__}
    for index, group in enumerate(optimizer.param_groups):
        for key, value in group.items():
            if key not in _NOT_SETTINGS:
                name = f"{key} of group {index}" if index else key
                settings[name] = float(value) if isinstance(value, Tensor) else value
    return settings


def restore(optimizer: Optimizer, stored: Mapping[str, Any]) -> None:
    """Load a stored ``state_dict``, but keep this device's choice of kernels."""
    groups = [
        {**group, "params": stored_group["params"]}
        for group, stored_group in zip(optimizer.param_groups, stored["param_groups"], strict=True)
    ]
    optimizer.load_state_dict({**stored, "param_groups": groups})
    for parameter, state in optimizer.state.items():
        for key, value in state.items():  # fused kernels need the parameter's own layout
            if isinstance(value, Tensor) and value.ndim and value.shape == parameter.shape:
                state[key] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
