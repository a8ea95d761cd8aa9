"""Making an optimiser, checking a user's, and describing or restoring it for a checkpoint."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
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


def allow_skipped_first_step(optimizer: Optimizer) -> None:
    """Keep fused SGD's momentum sound if the first step overflows in float16, and is skipped.

    Its kernel would leave the new buffers as it found them in memory.
    """
    if not isinstance(optimizer, torch.optim.SGD):
        return
    if any(group["dampening"] for group in optimizer.param_groups):
        # The first step is not dampened, so zeros will not do. The scaler must skip the call.
        vars(optimizer)["_step_supports_amp_scaling"] = False
    else:
        start_momentum_at_zero(optimizer)


def start_momentum_at_zero(optimizer: torch.optim.SGD) -> None:
    """Make fused SGD's buffers now. Without dampening, its steps are the same either way."""
    for group in optimizer.param_groups:
        if group["fused"] and group["momentum"]:
            for weights in group["params"]:
                optimizer.state[weights]["momentum_buffer"] = torch.zeros_like(weights)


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


def can_be_captured(optimizer: Optimizer) -> bool:
    """Say whether a step is only fused kernels, which can read their rate from the device."""
    if type(optimizer) not in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW):
        return False
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        return False
    groups = optimizer.param_groups
    return all(group["fused"] and not isinstance(group["lr"], Tensor) for group in groups)


class DeviceRates:
    """Copies of an optimiser's learning rates, on the device, for a CUDA graph to read.

    Outside a capture the optimiser keeps its plain numbers, so that schedulers and checkpoints are
    the same on every device.
    """

    def __init__(self, optimizer: Optimizer, device: torch.device) -> None:
        self._optimizer = optimizer
        self._rates = [
            torch.zeros((), dtype=torch.float32, device=device) for _ in optimizer.param_groups
        ]
        self._copied: list[float] = []
        self._captured_settings: list[object] = []

    def refresh(self) -> bool:
        """Copy the rates, and say whether all other settings are still as they were captured."""
        rates = [group["lr"] for group in self._optimizer.param_groups]
        if rates != self._copied:
            for on_device, rate in zip(self._rates, rates, strict=True):
                on_device.fill_(rate)
            self._copied = rates
        return self._other_settings() == self._captured_settings

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Have the optimiser read the copies, for as long as its step is being captured."""
        self._captured_settings = self._other_settings()
        self.refresh()
        groups = self._optimizer.param_groups
        originals = [dict(group) for group in groups]
        for group, rate in zip(groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            for group, original in zip(groups, originals, strict=True):
                group.clear()
                group.update(original)

    def _other_settings(self) -> list[object]:
        groups = self._optimizer.param_groups
        return [value for group in groups for key, value in group.items() if key != "lr"]
