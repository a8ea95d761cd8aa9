"""Data-parallel training under ``torchrun``: each process takes a share of every batch."""

import atexit
import os
from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

from pacdiag._errors import InputError


class World(NamedTuple):
    """This process among those that train together. Alone, every method does nothing."""

    rank: int
    size: int
    device: torch.device

    def share(self, n: int) -> tuple[slice, float]:
        """Return this process's part of a batch, and its weight in the batch's mean."""
        if n < 2 * self.size:  # BatchNorm needs two examples
            return slice(None), 1 / self.size
        start, stop = (n * rank // self.size for rank in (self.rank, self.rank + 1))
        return slice(start, stop), (stop - start) / n

    def add_up(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def add_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        """Sum the gradients in one message. All processes must have used the same parameters."""
        if self.size > 1:
            grads = [parameter.grad for parameter in parameters if parameter.grad is not None]
            total = self.add_up(torch.cat([grad.flatten() for grad in grads]))
            parts = total.split([grad.numel() for grad in grads])
            torch._foreach_copy_(
                grads, [p.view(g.shape) for p, g in zip(parts, grads, strict=True)]
            )

    def average_buffers(self, module: nn.Module) -> None:
        if self.size > 1:
            for buffer in module.buffers():
                if buffer.is_floating_point():
                    buffer.copy_(self.add_up(buffer / self.size))

    def copy_first(self, module: nn.Module) -> None:
        """Start every process from the first one's weights."""
        if self.size > 1:
            for tensor in module.state_dict().values():
                dist.broadcast(tensor, 0)

    def from_first(self, data: bytes) -> bytes:
        """Return the first process's bytes, so that the machines need no shared disk."""
        if self.size == 1:
            return data
        if self.rank != 0:
            data = b""
        size = int(self.add_up(torch.tensor(len(data), device=self.device)))
        if size == 0:
            return b""
        buffer = bytearray(data) if self.rank == 0 else bytearray(size)
        message = torch.frombuffer(buffer, dtype=torch.uint8).to(self.device)
        dist.broadcast(message, 0)
        return message.cpu().numpy().tobytes()


def join(device: torch.device) -> World:
    """Use the process group if there is one, and start it if ``torchrun`` asks for one."""
    if not dist.is_available():
        return World(0, 1, device)
    if not dist.is_initialized():
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return World(0, 1, device)
        if device.type == "mps":
            raise InputError(
                "Several processes cannot add up their gradients on MPS. Leave the device out, to "
                "use the CPU, or train without torchrun.",
                code="bad_option",
                option="device",
            )
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    return World(dist.get_rank(), dist.get_world_size(), device)


def _leave() -> None:
    if dist.is_initialized():  # the user's script may have ended the group
        dist.destroy_process_group()
