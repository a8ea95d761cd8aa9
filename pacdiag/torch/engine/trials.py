"""Trials, on copies of the members, of whether they can be vectorised and whether that pays."""

import copy
import time
import warnings
import zlib
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag.torch.engine import devices
from pacdiag.torch.engine.modules import float_type
from pacdiag.torch.engine.stacking import run_looped, run_stacked

_Runner = Callable[[Sequence[nn.Module], Tensor, bool], Tensor]
_BOOKKEEPING = {name for name in vars(nn.Module()) if name.startswith("_")}


def obstacle(members: Sequence[nn.Module], batch: Tensor) -> str | None:
    """Say why stacking would fail, or give something other than each member's own results."""
    if len({_outline(member) for member in members}) > 1:
        return "they differ in more than their parameters and buffers"
    if any(getattr(part, "padding_idx", None) is not None for part in members[0].modules()):
        return "vmap honours an embedding's padding_idx for the first member only"
    batch = devices.moved(batch[:8], batch.device, float_type(members[0]))
    batch = torch.cat([batch, batch.flip(0)])  # BatchNorm needs two examples
    try:  # if the members themselves are at fault, the loop will say so
        with torch.autocast(batch.device.type, enabled=False), warnings.catch_warnings():
            warnings.filterwarnings("error", "There is a performance drop")
            copies = [member.eval() for member in copy.deepcopy([members[0], members[-1]])]
            ways = (_results(way, copies, batch) for way in (run_looped, run_stacked))
            expected, found = (torch.cat([part.flatten() for part in parts]) for parts in ways)
            before = _outline(copies[0].train())
            _results(run_stacked, copies, batch)
    except Exception as error:
        return f"under vmap, {str(error).partition(chr(10))[0].rstrip('.')}"
    if _outline(copies[0]) != before:
        return "they keep state outside their buffers"
    tolerance = 1e-4 if batch.device.type == "cpu" else 1e-2  # GPUs may round to TF32
    if (found - expected).abs().max() > tolerance * expected.abs().max():
        return "vmap gives other outputs or gradients than the members do"
    return None


def is_faster(members: Sequence[nn.Module], batch: Tensor) -> bool:
    copies = copy.deepcopy(members)

    def seconds(way: _Runner) -> float:
        start = time.perf_counter()
        _results(way, copies, batch)
        devices.wait_for(batch.device)
        return time.perf_counter() - start

    try:
        stacked, looped = (min(seconds(way) for _ in range(4)) for way in (run_stacked, run_looped))
    except torch.OutOfMemoryError:
        return False
    return stacked < looped


def _results(way: _Runner, members: Sequence[nn.Module], batch: Tensor) -> list[Tensor]:
    """Return the outputs and the gradients of their squares."""
    trained = [p for member in members for p in member.parameters() if p.requires_grad]
    with torch.enable_grad():
        outputs = way(members, torch.stack([batch] * len(members)), True)
        if not (outputs.requires_grad and trained):
            return [outputs]
        grads = torch.autograd.grad(outputs.square().mean(), trained, materialize_grads=True)
    return [outputs.detach(), *grads]


def _outline(member: nn.Module) -> str:
    """Describe all that must be the same in members that share the first one's code."""
    tensors = chain(member.named_parameters(), member.named_buffers())
    settings = [
        (type(part), [(k, _summary(v)) for k, v in vars(part).items() if k not in _BOOKKEEPING])
        for part in member.modules()
    ]
    return repr((settings, [(name, t.shape, t.dtype, t.requires_grad) for name, t in tensors]))


def _summary(value: object) -> object:
    if isinstance(value, Tensor) and value.layout == torch.strided:
        value = value.detach().cpu().to(torch.complex128).numpy()
    return zlib.crc32(value.tobytes()) if isinstance(value, np.ndarray) else value
