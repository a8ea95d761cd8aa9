"""The data of ``pacdiag train``: its subsets, and the built-in networks' layout and units."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_count
from pacdiag.torch.datasets import Data

_Pair = tuple[Tensor, Tensor]


def subsets(
    data: _Pair, train_size: int | None, validation_size: int
) -> tuple[_Pair, _Pair | None]:
    """Draw the training and validation examples. A larger training set contains a smaller one."""
    inputs, labels = data
    available = len(labels) - check_count("--validation-size", validation_size, 0)
    if train_size is None and not validation_size:
        return data, None
    size = available if train_size is None else check_count("--train-size", train_size)
    if not 1 <= size <= available:
        raise InputError(
            f"--train-size and --validation-size ask for more than the {len(labels):,} examples.",
            code="too_few_examples",
            n_examples=len(labels),
        )
    order = np.random.default_rng(0).permutation(len(labels))
    train, validation = np.sort(order[:size]), np.sort(order[available:])
    held_out = (inputs[validation], labels[validation]) if validation_size else None
    return (inputs[train], labels[train]), held_out


def for_built_in(model: str, data: Data) -> Data:
    """Lay a user's inputs out as a built-in network needs them, and standardise a table."""
    train, test = _laid_out(model, data.train[0]), _laid_out(model, data.test[0])
    if train.ndim == 2:
        columns = train.double()
        mean, sd = columns.mean(0), columns.std(0, correction=0)
        sd = sd.where(sd > 0, 1)
        train, test = (train - mean) / sd, (test - mean) / sd
    return replace(data, train=(train, data.train[1]), test=(test, data.test[1]))


def _laid_out(model: str, inputs: Tensor) -> Tensor:
    if not inputs.is_floating_point():
        inputs = inputs.float()
    if model == "mlp":
        return inputs
    if inputs.ndim == 4 and inputs.shape[3] <= 4 < inputs.shape[1]:  # channels last
        return inputs.permute(0, 3, 1, 2)
    if inputs.ndim == 3:  # grey images
        return inputs[:, None]
    return inputs


class LabelUnits(nn.Module):
    """Standardises regression labels, and takes a network's outputs back to the labels' units.

    Those come back on the host, in float64.
    """

    def __init__(self, labels: Tensor) -> None:
        super().__init__()
        self.mean = float(labels.double().mean())
        self.sd = float(labels.double().std(0, correction=0)) or 1.0

    def standardised(self, labels: Tensor) -> Tensor:
        return (labels - self.mean) / self.sd

    def after(self, network: nn.Module) -> nn.Module:
        return nn.Sequential(network, self)

    def forward(self, outputs: Tensor) -> Tensor:
        # Labels far from 0 need float64, which Apple's GPUs lack.
        means, log_scales = outputs.cpu().double().tensor_split([1], dim=1)
        return torch.cat([self.mean + self.sd * means, log_scales + math.log(self.sd)], 1)
