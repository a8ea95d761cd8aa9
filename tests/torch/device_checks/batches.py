"""Dicts, tuples, ignored labels and class axes give the CPU's results, and no step waits."""

import math
import warnings
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import StackDataset

from pacdiag.torch import Ensemble, predict
from pacdiag.torch.engine.exactness import full_float32
from tests.torch.device_checks.harness import (
    BATCH,
    HOST_DRAWN,
    IMAGES,
    INPUTS,
    LABELS,
    METHODS,
    assert_close,
    epochs_to_watch,
    steps_never_wait,
)
from tests.torch.toys import train

IS_PADDING = INPUTS > 1


class Tagger(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(4, 3)

    def forward(self, tokens, mask):
        return {"logits": self.head(self.backbone(tokens) * mask[..., None])}


def tokens():
    """A dict with padded labels, for heads on one frozen backbone."""
    table = torch.randn(5, 4, generator=torch.Generator().manual_seed(0))
    ids = (INPUTS * 3).long() % 5
    data = {"tokens": ids, "mask": ~IS_PADDING, "labels": (ids % 3).masked_fill(IS_PADDING, -100)}
    return partial(Tagger, nn.Embedding.from_pretrained(table)), data, {"ignore_label": -100}


def pixels():
    labels = (INPUTS > 0).byte().masked_fill(IS_PADDING, 255).view(-1, 2, 3)
    options = {"ignore_label": 255, "class_axis": 1}
    return partial(nn.Conv2d, 1, 4, 3, padding=1), (IMAGES[0], labels), options


def missing_values():
    labels = INPUTS.sum(1).masked_fill(IS_PADDING[:, 0], math.nan)
    options = {"ignore_label": math.nan, "task": "regression"}
    return partial(nn.Linear, 6, 1), (INPUTS, labels), options


def two_inputs():
    return partial(nn.Bilinear, 2, 4, 3), (INPUTS[:, :2], INPUTS[:, 2:], LABELS), {}


def held_on(device, data):
    if isinstance(data, dict):
        return StackDataset(**{key: values.to(device.name) for key, values in data.items()})
    return StackDataset(*(values.to(device.name) for values in data))


def learns(device, problem, name, *, as_dataset=False, vectorize=False):
    def run(place):
        (factory, data, options), method = problem(), METHODS[name]
        if as_dataset and place != "cpu":
            data = held_on(device, data)
        networks = Ensemble(factory, method._networks(2), vectorize=vectorize)
        options.update(method=method, members=2, epochs=epochs_to_watch(device), batch_size=BATCH)
        with warnings.catch_warnings(), full_float32(torch.device(place)):
            warnings.filterwarnings("ignore", "HMC has not converged")
            done = train(networks, data, precision="float32", device=place, **options)
        return [epoch.train_loss for epoch in done.history], predict(done, data, device=place)

    with steps_never_wait(device):
        losses, found = run(device.name)
    expected_losses, expected = run("cpu")
    np.testing.assert_array_equal(found.labels, expected.labels)
    if device.draws_as_cpu or name in HOST_DRAWN:
        assert_close(losses, expected_losses, device.tolerance)
        if name != "laplace":  # its draws follow the signs of eigenvectors, which rounding flips
            assert_close(np.array(found.members), np.array(expected.members), device.tolerance)


CHECKS = {
    **{
        f"{name} on tokens": partial(learns, problem=tokens, name=name)
        for name in ("swag", "vi", "laplace", "sgld", "hmc", "dca")
    },
    **{
        f"{name} on {problem.__name__}": partial(learns, problem=problem, name=name, **options)
        for problem in (tokens, pixels, missing_values, two_inputs)
        for name, options in [
            ("ensemble", {"as_dataset": True}),
            ("second-order", {"vectorize": problem is not two_inputs}),  # vmap has no Bilinear
        ]
    },
}
