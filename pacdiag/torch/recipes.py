"""The networks and optimisers that ``pacdiag train`` offers by name."""

import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pacdiag._errors import InputError, check_not_negative, check_positive
from pacdiag.torch import models
from pacdiag.torch.engine.schedules import Schedule


class Recipe(NamedTuple):
    """How a network is trained, unless flags of the same names say otherwise."""

    optimizer: str = "adam"
    lr: float | None = None
    weight_decay: float = 0.0
    schedule: str | Schedule = "cosine"
    batch_size: int = 128

    def make_optimizer(self, parameters: list[nn.Parameter]) -> Optimizer:
        usual = 1e-3 if self.optimizer == "adam" else 0.1
        rate = check_positive("--lr", usual if self.lr is None else self.lr)
        decay = check_not_negative("--weight-decay", self.weight_decay)
        if self.optimizer == "adam":
            return torch.optim.Adam(parameters, rate, weight_decay=decay, fused=True)
        return torch.optim.SGD(parameters, rate, 0.9, weight_decay=decay, nesterov=True, fused=True)


RECIPES = {
    "mlp": Recipe(schedule="constant", batch_size=100),
    "lenet5": Recipe(),
    "resnet20": Recipe("sgd", weight_decay=5e-4),
}


def built_in_inputs(name: str, inputs: Tensor) -> Tensor:
    """Lay a user's inputs out as a built-in network needs them."""
    inputs = inputs if inputs.is_floating_point() else inputs.float()
    if name == "mlp":
        return inputs
    if inputs.ndim == 4 and inputs.shape[3] <= 4 < inputs.shape[1]:  # channels last
        return inputs.permute(0, 3, 1, 2)
    return inputs[:, None] if inputs.ndim == 3 else inputs


def factory_named(
    name: str, shape: tuple[int, ...], outputs: int, dropout: float
) -> Callable[[], nn.Module]:
    """Return a built-in network's factory, or the user's ``module:factory``."""
    if name in RECIPES:
        return partial(getattr(models, name), shape, outputs, dropout=dropout)
    source, _, attribute = name.rpartition(":")
    if not source:
        raise InputError(f"--model must be {', '.join(RECIPES)} or module:factory; got {name!r}.")
    folder = os.path.dirname(os.path.abspath(source)) if source.endswith(".py") else os.getcwd()
    sys.path.insert(0, folder)
    try:
        if source.endswith(".py"):
            names = runpy.run_path(source)
        else:
            names = vars(importlib.import_module(source))
    except (ImportError, OSError) as error:
        raise InputError(f"--model {name}: {error}.") from None
    factory: Callable[[], nn.Module] | None = names.get(attribute)
    if factory is None:
        raise InputError(f"--model {name}: {source} has nothing named {attribute!r}.")
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise InputError(
            f"--model {name}: it must be callable with no arguments ({error})."
        ) from None
    return factory
