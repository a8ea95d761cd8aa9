"""Full float32, for results that three digits would spoil.

A GPU may round the factors of a float32 product to TF32, which has ten bits after the point, and
cuDNN does so by default. torch has two sets of switches for this. The newer ``fp32_precision`` is a
tree, in which "none" means "as the parent". The older ones, such as ``allow_tf32``, write into that
tree, and raise an error when they are read and disagree with it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """Keep all of float32's digits in products and convolutions, and then restore every switch.

    The switches belong to the process, so other threads are affected meanwhile. On a GPU, while
    cuDNN's switches are still at torch 2.13's defaults, ``cudnn.allow_tf32`` cannot be read inside.
    """
    backends: Any = torch.backends
    with ExitStack() as undo:
        # A switch shows its own value, and not an inherited one, once its parents are cleared.
        for switch in backends, backends.cudnn, backends.cuda.matmul, backends.mkldnn.matmul:
            _change(undo, switch, "fp32_precision", "none")
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        for switch in backends.mkldnn.conv, backends.mkldnn.rnn:
            _change(undo, switch, "fp32_precision", "ieee")
        if device.type != "cpu":
            _make_cudnn_exact(undo, backends.cudnn)
        yield


def _make_cudnn_exact(undo: ExitStack, cudnn: Any) -> None:
    # Since torch's default for an operation cannot be written back, only those that do not follow
    # their parent are changed.
    cudnn.fp32_precision = "ieee"
    if cudnn.conv.fp32_precision == cudnn.rnn.fp32_precision == "tf32":
        with suppress(RuntimeError):  # the user has set the older switch against the newer ones
            _change(undo, cudnn, "allow_tf32", False)
    for switch in cudnn.conv, cudnn.rnn:
        if switch.fp32_precision == "tf32":
            _change(undo, switch, "fp32_precision", "ieee")


def _change(undo: ExitStack, switch: object, name: str, value: object) -> None:
    undo.callback(setattr, switch, name, getattr(switch, name))
    setattr(switch, name, value)
