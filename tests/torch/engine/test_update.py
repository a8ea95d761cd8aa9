"""`Stepper.update` has what a CUDA graph needs: fixed shapes, and no read of a value."""

from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.data import TensorDataset

from pacdiag.torch.engine.batches import Batch
from pacdiag.torch.engine.method import Stepper
from tests.torch.toys import (
    assert_same_weights,
    convolutional,
    normalised,
    perceptron,
    problem,
    train,
)


class Recorder(TorchDispatchMode):
    """Lists each operation, with the shapes that it returns."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        shapes = [leaf.shape for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        self.operations.append((operation, shapes))
        return result


def reads_a_value(operation):
    return bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags}
    )


def recorded_updates(monkeypatch, *args, **options):
    updates, update = [], Stepper.update

    def recorded(self, batch):
        with Recorder() as recorder:
            losses = update(self, batch)
        updates.append(recorder.operations)
        return losses

    monkeypatch.setattr(Stepper, "update", recorded)
    train(*args, **options)
    return updates[1:]  # the first also makes the optimiser's state


def noisy(inputs):
    return inputs + 0.1 * torch.randn_like(inputs)


SOURCES = {"tensors": problem(60), "dataset": TensorDataset(*problem(60))}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("factory", [perceptron, normalised, convolutional])
@pytest.mark.parametrize("method", ["ensemble", "second-order"])
def test_every_update_is_the_same_operations_and_reads_no_value(
    source, factory, method, monkeypatch
):
    options = {"method": method, "augment": noisy, "prior_sd": 1, "precision": "float32"}
    first, *others = recorded_updates(monkeypatch, factory, SOURCES[source], **options)
    assert others == [first] * 7
    assert [operation for operation, _ in first if reads_a_value(operation)] == []


def test_a_read_in_an_update_would_be_seen(monkeypatch):
    updates = recorded_updates(
        monkeypatch, perceptron, problem(60), augment=lambda x: x / x.max().item()
    )
    assert any(reads_a_value(operation) for operation, _ in updates[0])


@pytest.mark.parametrize("method", ["ensemble", "second-order"])
def test_updates_can_take_every_batch_from_the_same_memory(method, monkeypatch):
    run = partial(train, normalised, problem(60), method=method, augment=noisy)
    expected, buffers = run(), []

    def step(self, batch):
        inputs, labels, share = self.feeder.feed(batch)
        if not buffers:
            buffers.extend([torch.empty_like(inputs), torch.empty_like(labels)])
        return self.update(Batch(buffers[0].copy_(inputs), buffers[1].copy_(labels), share))

    monkeypatch.setattr(Stepper, "step", step)
    assert_same_weights(run(), expected)
    assert buffers
