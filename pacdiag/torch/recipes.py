"""The networks and optimisers that ``pacdiag train`` offers by name."""

import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from pacdiag._errors import InputError
from pacdiag.torch.engine.optimizers import Recipe
from pacdiag.torch.models import lenet5, mlp, resnet20

_BUILT_IN: dict[str, Callable[..., nn.Module]] = {
    "mlp": mlp,
    "lenet5": lenet5,
    "resnet20": resnet20,
}
RECIPES = {
    "mlp": Recipe(schedule="constant", batch_size=100),
    "lenet5": Recipe(),
    "resnet20": Recipe("sgd", weight_decay=5e-4),
}


def factory_named(
    name: str, shape: tuple[int, ...], outputs: int, dropout: float
) -> Callable[[], nn.Module]:
    """Return a built-in network's factory, or the user's ``module:factory``."""
    if name in _BUILT_IN:
        return partial(_BUILT_IN[name], shape, outputs, dropout=dropout)
    source, _, attribute = name.rpartition(":")
    if not source:
        raise _bad_model(f"--model must be {', '.join(_BUILT_IN)} or module:factory; got {name!r}.")
    try:
        factory: Callable[[], nn.Module] | None = _names_in(source).get(attribute)
    except (ImportError, OSError) as error:
        raise _bad_model(f"--model {name}: {error}.") from None
    if factory is None:
        raise _bad_model(f"--model {name}: {source} has nothing named {attribute!r}.")
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        message = f"--model {name}: it must be callable with no arguments ({error})."
        raise _bad_model(message) from None
    return factory


def _names_in(source: str) -> dict[str, Any]:
    """Run a file, or import a module. Either may import what lies beside it."""
    if source.endswith(".py"):
        sys.path.insert(0, os.path.dirname(os.path.abspath(source)))
        return runpy.run_path(source)
    sys.path.insert(0, os.getcwd())
    return vars(importlib.import_module(source))


def _bad_model(message: str) -> InputError:
    return InputError(message, code="bad_option", option="--model")
