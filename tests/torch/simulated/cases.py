"""What runs on the simulated device. As a script, it runs the cases named and records each one."""

import json
import sys
import traceback
import warnings
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch import nn

from pacdiag.torch import Ensemble
from pacdiag.torch.engine import devices
from tests.torch import device_checks
from tests.torch.device_checks.harness import steps_never_wait
from tests.torch.device_checks.results import keeps_full_float32
from tests.torch.simulated import accelerator
from tests.torch.simulated.accelerator import Waited
from tests.torch.toys import perceptron, problem, train

SIMULATED = device_checks.Device(
    name=accelerator.NAME,
    never_waiting=accelerator.never_waiting,
    rounding_to_tf32=accelerator.rounding_to_tf32,
    settling_steps=0,
    draws_as_cpu=True,
    tolerance=1e-4,
)


def _marked(inputs):
    inputs[torch.arange(1, device=inputs.device)] = 1.0


#: What a step might do wrong with its inputs, and how the device must answer.
FAULTS = {
    "a tensor left on the host": (lambda x: x + torch.ones(x.shape), RuntimeError),
    "a join across devices": (lambda x: torch.cat([x, torch.ones(x.shape)]), RuntimeError),
    "a sum kept on the host": (lambda x: torch.zeros(()).add_(x.sum()), RuntimeError),
    "device indices into the host": (lambda x: torch.ones(6)[x.argmax(1)], RuntimeError),
    "float64": (lambda x: x.double(), TypeError),
    "a sum in float64": (lambda x: x.sum(dtype=torch.float64), TypeError),
    "a copy to the host": (lambda x: x.cpu(), Waited),
    "a list of values": (lambda x: x.tolist(), Waited),
    "a read of a value": (lambda x: x.sum().item(), Waited),
    "a branch on a value": (lambda x: 1 if x.isnan().any() else 0, Waited),
    "a selection by a mask": (lambda x: x[x > 0], Waited),
    "a number set by index": (_marked, Waited),
    "a blocking copy from the host": (lambda x: torch.tensor([1.0], device=x.device), Waited),
    "a synchronisation": (lambda x: devices.wait_for(x.device), Waited),
}


class _Planted(nn.Module):
    """Does something with its inputs in training, and passes them on."""

    def __init__(self, action):
        super().__init__()
        self.action = action

    def forward(self, inputs):
        if self.training:
            self.action(inputs.clone())
        return inputs


def _train_with(action):
    networks = Ensemble(lambda: nn.Sequential(_Planted(action), perceptron()), 2, vectorize=False)
    with steps_never_wait(SIMULATED):
        train(networks, problem(40), members=2, epochs=1, device=SIMULATED.name)


def catches(action, error):
    words = {RuntimeError: "on the same device", TypeError: "no float64", Waited: None}
    with pytest.raises(error, match=words[error]):
        _train_with(action)


def catches_a_read_in_the_backward_pass():
    weights = torch.ones(2, device=SIMULATED.name, requires_grad=True)
    weights.register_hook(lambda gradient: gradient / gradient.norm().item())
    with pytest.raises(Waited), accelerator.never_waiting():
        weights.sum().backward()


def catches_tf32(where, module):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"pacdiag.torch.{module}.full_float32", nullcontext)
        with pytest.raises(AssertionError, match="digits"):
            keeps_full_float32(SIMULATED, where)


CASES = {
    **{name: partial(check, SIMULATED) for name, check in device_checks.CHECKS.items()},
    "lets a harmless layer through": partial(_train_with, torch.relu),
    **{f"catches {name}": partial(catches, *fault) for name, fault in FAULTS.items()},
    "catches a read in the backward pass": catches_a_read_in_the_backward_pass,
    "catches TF32 in predict": partial(catches_tf32, "predict", "prediction"),
    "catches TF32 in HMC": partial(catches_tf32, "hmc", "methods.hmc"),
    "catches TF32 in Laplace": partial(catches_tf32, "laplace", "methods.laplace"),
}


def _run(record, names):
    """Write a line for each case at once, so that a crash loses only those that follow."""
    accelerator.install()
    devices.moved = accelerator.from_pinned_memory()(devices.moved)  # it pins batches for CUDA
    warnings.simplefilter("error")
    for name in names:
        failure = None
        try:
            CASES[name]()
        except (Exception, pytest.fail.Exception):
            failure = traceback.format_exc()
        print(json.dumps([name, failure]), file=record, flush=True)


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        _run(file, sys.argv[2:])
