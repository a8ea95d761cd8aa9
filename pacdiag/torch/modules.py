"""Small questions about, and uses of, a user's module."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError

#: With fewer weights and no convolutions, a step's time goes to the overhead of each call.
_LARGE = 2_000_000


def output_of(module: nn.Module, inputs: Tensor) -> Tensor:
    output = module(inputs)
    if not isinstance(output, Tensor):
        raise InputError(
            f"A network must return one tensor, not a {type(output).__name__}. Wrap it in a module "
            "that returns the logits."
        )
    if len(inputs) == 1 and output.shape[:1] != (1,):  # a squeeze() took the batch axis too
        return output[None]
    return output


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch to evaluation without gradients, and give each part its own mode back."""
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def is_heavy(module: nn.Module) -> bool:
    """Say whether arithmetic takes most of a step's time: convolutions, or many weights."""
    parameters = list(module.parameters())
    return any(p.ndim > 2 for p in parameters) or sum(p.numel() for p in parameters) > _LARGE


def float_type(module: nn.Module) -> torch.dtype:
    floats = (p.dtype for p in module.parameters() if p.is_floating_point())
    return next(floats, torch.get_default_dtype())
