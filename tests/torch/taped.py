"""A stand-in for CUDA graphs on a CPU: it repeats recorded operations, and no Python code."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pacdiag.torch.engine import capturing, replaying


def reads_a_value(operation):
    return bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags}
    )


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Tape(TorchDispatchMode):
    """Keeps each operation with its arguments and results. A read of a value is refused."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if reads_a_value(operation):
            raise RuntimeError("called a synchronizing operation")
        result = operation(*args, **(kwargs or {}))
        if operation.namespace == "aten" and not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, tensors_in(result)))
        return result

    def operations(self):
        return [(call[0], [result.shape for result in call[3]]) for call in self.calls]

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, results in self.calls:
            for old, new in zip(results, tensors_in(operation(*args, **kwargs)), strict=True):
                old.copy_(new)


class TapeRecorder:
    def __init__(self, device):
        pass

    def spare_bytes(self):
        return 2**40

    def record(self, work):
        with Tape() as tape:
            work()
        return tape.replay


def use_tapes(monkeypatch):
    """Have the CPU pass for a device with graphs, so torch's generator is no longer the host's."""
    generators = replaying._host_generators
    monkeypatch.setattr(capturing, "is_available", lambda device: True)
    monkeypatch.setattr(replaying, "Recorder", TapeRecorder)
    monkeypatch.setattr(replaying, "_host_generators", lambda: generators()[:-1])
