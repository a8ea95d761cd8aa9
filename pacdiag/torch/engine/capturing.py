"""Recording work on a GPU as a CUDA graph, and leaving the device usable if that fails."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch


def is_available(device: torch.device) -> bool:
    return device.type == "cuda"


class Recorder:
    """Records graphs that share their memory, so only the last one replayed holds its results."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool: Any = torch.cuda.graph_pool_handle()

    def spare_bytes(self) -> int:
        """Return the memory that is free once a graph has as much as an ordinary step has used."""
        free, _ = torch.cuda.mem_get_info(self._device)
        cached = torch.cuda.memory_reserved(self._device) - torch.cuda.memory_allocated(
            self._device
        )
        return free - cached

    def record(self, work: Callable[[], object]) -> Callable[[], None]:
        """Return a function that launches the kernels of ``work`` again, on the same memory.

        The Python code of ``work`` runs once, now, and its kernels do not. If it waits for the
        device, this raises a RuntimeError.
        """
        graph = torch.cuda.CUDAGraph()
        # A failed capture does not give the caller's stream back, so this block does.
        stream = torch.cuda.current_stream(self._device)
        with torch.cuda.device(self._device), torch.cuda.stream(stream), _no_collection():
            try:
                with _quietly(), _capturing(graph, self._pool), _waiting_forbidden():
                    work()
            except Exception:
                self._recover()
                raise
        return graph.replay

    def _recover(self) -> None:
        """Take the allocator and the random generator out of a capture that CUDA broke off."""
        with suppress(RuntimeError):  # the capture may have ended in good order
            torch._C._cuda_endAllocateToPool(self._device.index, self._pool)
        with _capturing(torch.cuda.CUDAGraph(), None):
            torch.zeros(1, device=self._device)


def _capturing(graph: torch.cuda.CUDAGraph, pool: Any) -> torch.cuda.graph:
    # Other threads, such as the one that pins a DataLoader's batches, may go on using CUDA.
    return torch.cuda.graph(graph, pool, torch.cuda.Stream(), capture_error_mode="thread_local")


@contextmanager
def _no_collection() -> Iterator[None]:
    """Hold Python's collector off, since destroying an old graph would break a capture off."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        warnings.filterwarnings("ignore", "The CUDA Graph is empty")  # if the work fails at once
        yield


@contextmanager
def _waiting_forbidden() -> Iterator[None]:
    """Have torch refuse a wait for the device, before CUDA sees it and breaks the capture off."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
