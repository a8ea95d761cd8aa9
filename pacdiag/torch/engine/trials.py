"""Trials of the faster ways to run the members: vectorised, or in the channels-last layout."""

import time
import warnings
import zlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag.torch.engine import devices
from pacdiag.torch.engine.inputs import Inputs, each, tensors_of
from pacdiag.torch.engine.modules import evaluating, float_type, named_tensors, output_of, trainable
from pacdiag.torch.engine.sharing import hold_still, light_copy
from pacdiag.torch.engine.stacking import run_looped, run_stacked

_Runner = Callable[[Sequence[nn.Module], Inputs, bool], Tensor]
_BOOKKEEPING = {name for name in vars(nn.Module()) if name.startswith("_")}


def obstacle(members: Sequence[nn.Module], batch: Inputs) -> str | None:
    """Say why stacking would fail, or give something other than each member's own results."""
    if len({_outline(member) for member in members}) > 1:
        return "they differ in more than their parameters and buffers"
    padded = [p for p in members[0].modules() if getattr(p, "padding_idx", None) is not None]
    if any(map(trainable, padded)):
        return "vmap honours an embedding's padding_idx for the first member only"
    device, dtype = tensors_of(batch)[0].device, float_type(members[0])
    batch = each(lambda tensor: devices.moved(tensor[:8], device, dtype), batch)
    batch = each(lambda tensor: torch.cat([tensor, tensor.flip(0)]), batch)  # BatchNorm needs two
    try:  # if the members themselves are at fault, the loop will say so
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "There is a performance drop")
            copies = [member.eval() for member in light_copy([members[0], *members[1:][-1:]])]
            with torch.autocast(device.type, enabled=False):  # to compare them closely
                looped = torch.cat([x.flatten() for x in _results(run_looped, copies, batch)])
                stacked = torch.cat([x.flatten() for x in _results(run_stacked, copies, batch)])
            copies[0].train()
            hold_still(copies)
            before = _outline(copies[0])
            _results(run_stacked, copies, batch)  # in the caller's precision, as a step will run
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        return f"under vmap, {first_line.rstrip('.')}"
    if _outline(copies[0]) != before:
        return "they keep state outside their buffers"
    tolerance = 1e-4 if device.type == "cpu" else 1e-2  # GPUs may round to TF32
    if (stacked - looped).abs().max() > tolerance * looped.abs().max():
        return "vmap gives other outputs or gradients than the members do"
    return None


def is_faster(members: Sequence[nn.Module], batch: Inputs) -> bool:
    """Say whether stacking beats the loop, by the best of four passes over copies."""
    copies = light_copy(members)

    def seconds(way: _Runner) -> float:
        start = time.perf_counter()
        _results(way, copies, batch)
        devices.wait_for(tensors_of(batch)[0].device)
        return time.perf_counter() - start

    try:
        stacked = min(seconds(run_stacked) for _ in range(4))
        looped = min(seconds(run_looped) for _ in range(4))
    except Exception:  # such as a lack of memory; if the loop fails too, it will say so
        return False
    return stacked < looped


def try_channels_last(members: Sequence[nn.Module], batch: Inputs) -> None:
    """Convolutions are faster in this layout, but a network that calls ``view`` fails in it."""
    everyone = nn.ModuleList(members)
    kernels = [parameter for parameter in everyone.parameters() if parameter.ndim == 4]
    before = [kernel.data for kernel in kernels]
    for kernel in kernels:
        kernel.data = kernel.data.to(memory_format=torch.channels_last)
    try:
        with evaluating(everyone):
            for member in members:
                output_of(member, batch)
    except RuntimeError:
        for kernel, data in zip(kernels, before, strict=True):
            kernel.data = data


def _results(way: _Runner, members: Sequence[nn.Module], batch: Inputs) -> list[Tensor]:
    """Return the outputs and the gradients of their squares."""
    trained = [parameter for member in members for parameter in trainable(member)]
    batches = each(lambda tensor: torch.stack([tensor] * len(members)), batch)
    with torch.enable_grad():
        outputs = way(members, batches, True)
        if not (outputs.requires_grad and trained):
            return [outputs]
        grads = torch.autograd.grad(outputs.square().mean(), trained, materialize_grads=True)
    return [outputs.detach(), *grads]


def _outline(member: nn.Module) -> str:
    """Describe all that must be the same in members that share the first one's code."""
    tensors = named_tensors(member).items()
    settings = [
        (type(part), [(k, _summary(v)) for k, v in vars(part).items() if k not in _BOOKKEEPING])
        for part in member.modules()
    ]
    return repr((settings, [(name, t.shape, t.dtype, t.requires_grad) for name, t in tensors]))


def _summary(value: object) -> object:
    if isinstance(value, Tensor) and value.layout == torch.strided:
        value = value.detach().cpu().to(torch.complex128).numpy()
    return zlib.crc32(value.tobytes()) if isinstance(value, np.ndarray) else value
