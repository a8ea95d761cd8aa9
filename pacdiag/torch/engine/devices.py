"""The choice of device and precision."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_choice
from pacdiag.torch.engine.modules import float_type, is_heavy

_PRECISIONS = {"float32": None, "bfloat16": torch.bfloat16, "float16": torch.float16}
#: torch never frees pinned memory, so it holds batches, and not a whole data set that moves once.
_MOST_PINNED_BYTES = 2**29


def choose_device(device: str | torch.device | None) -> torch.device:
    """Return the device named, or else CUDA, MPS or the CPU. Each torchrun process gets its GPU."""
    if device is None:
        device = _fastest_kind()
    try:
        chosen = torch.device(device)
        if chosen.type == "cuda" and chosen.index is None:
            rank = os.environ.get("LOCAL_RANK")
            chosen = torch.device("cuda", int(rank) if rank else torch.cuda.current_device())
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"The device {str(device)!r} cannot be used: {reason}",
            code="bad_option",
            option="device",
        ) from None
    return chosen


def _fastest_kind() -> str:
    if torch.cuda.is_available():
        return "cuda"
    alone = int(os.environ.get("WORLD_SIZE", "1")) == 1  # processes cannot add up MPS tensors
    return "mps" if alone and torch.backends.mps.is_available() else "cpu"


def choose_precision(
    precision: str, device: torch.device, member: nn.Module, classifies: bool
) -> torch.dtype | None:
    """Return the type to autocast to, if any.

    Regression keeps full precision, since bfloat16 has under three digits, and so do light
    networks, where casting costs more than it saves. A CPU without bfloat16 instructions emulates
    them many times slower.
    """
    check_choice("precision", precision, ("auto", *_PRECISIONS))
    if precision != "auto":
        return _PRECISIONS[precision]
    if not classifies or float_type(member) != torch.float32 or not is_heavy(member):
        return None
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if device.type == "cpu" and cpu_has_bfloat16() else None


def cpu_has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available())


def autocast(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[Any]:
    return nullcontext() if dtype is None else torch.autocast(device.type, dtype)


@contextmanager
def fastest_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms for each shape, unless the user asked for repeatable runs."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark
    if not cudnn.deterministic and not torch.are_deterministic_algorithms_enabled():
        cudnn.benchmark = True
    try:
        yield
    finally:
        cudnn.benchmark = before


def moved(values: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Send a tensor to the device without waiting, with any floats in the networks' type."""
    if not values.is_floating_point():
        dtype = values.dtype
    if device.type == "cuda" and values.is_cpu:
        values = _pinned(values, dtype)
    return values.to(device, dtype, non_blocking=device.type == "cuda")


def _pinned(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the values in page-locked memory, since a copy from any other waits for the GPU."""
    if values.layout != torch.strided or values.nbytes > _MOST_PINNED_BYTES:
        return values
    if values.dtype == dtype and values.is_contiguous() and values.is_pinned():
        return values
    return torch.empty_like(values, dtype=dtype, pin_memory=True).copy_(values)


def fits_on(device: torch.device, *tensors: Tensor) -> bool:
    """Say whether data may stay on the device, leaving most of its memory for training."""
    size = sum(tensor.nbytes for tensor in tensors)
    if device.type == "cuda":
        return size < torch.cuda.mem_get_info(device)[0] / 3
    return size < 2**30


def wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
