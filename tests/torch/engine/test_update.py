"""`Stepper.update` has what a CUDA graph needs: fixed shapes, and no read of a value."""

import pytest
import torch
from torch.utils.data import TensorDataset

from pacdiag.torch.engine.method import Stepper
from tests.torch.taped import Tape
from tests.torch.toys import (
    convolutional,
    normalised,
    perceptron,
    problem,
    train,
)


def recorded_updates(monkeypatch, *args, **options):
    updates, update = [], Stepper.update

    def recorded(self, batch):
        with Tape() as tape:
            losses = update(self, batch)
        updates.append(tape.operations())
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


def test_a_read_in_an_update_would_be_seen(monkeypatch):
    with pytest.raises(RuntimeError, match="synchronizing"):
        recorded_updates(monkeypatch, perceptron, problem(60), augment=lambda x: x / x.max().item())
