from functools import partial

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch import nn

from pacdiag.torch import (
    methods,
)
from pacdiag.torch.engine.modules import refresh_batch_norm
from tests.torch.methods.draws import assert_gaussian, draws_of
from tests.torch.toys import (
    SGD,
    normalised,
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()


def test_swa_is_the_mean_of_the_iterates_and_swags_draws_have_their_covariance():
    run = partial(
        train,
        partial(nn.Linear, 1, 2),
        (INPUTS[:, :1], LABELS % 2),
        optimizer=SGD,
        epochs=10,
        schedule="constant",
    )
    iterates = draws_of(run(method="trajectory", members=10))[4:]
    assert_allclose(
        draws_of(run(method=methods.SWA(start=0.4)))[0], iterates.mean(axis=0), atol=1e-6
    )
    deviations = (iterates - iterates.cumsum(axis=0) / np.arange(1, 7)[:, None])[-4:]
    covariance = (np.diag(iterates.var(axis=0).clip(1e-6)) + deviations.T @ deviations / 3) / 2
    assert_gaussian(
        draws_of(run(method=methods.SWAG(start=0.4, rank=4), members=2000)),
        iterates.mean(axis=0),
        covariance,
    )


def test_batch_norm_is_refreshed_with_batches_weighted_by_size():
    network = nn.Sequential(nn.Linear(1, 1, bias=False), nn.BatchNorm1d(1)).eval()
    nn.init.constant_(network[0].weight, (1 + 3) / 2)
    refresh_batch_norm(network, [torch.tensor([[1.0], [3.0]])])
    assert network[1].running_mean == 4
    refresh_batch_norm(network, [torch.zeros(2, 1), torch.ones(6, 1)])
    assert (network[1].running_mean, network[1].momentum, network.training) == (1.5, 0.1, False)

    for member in train(normalised, DATA, method="multiswag", epochs=4).members:
        torch.testing.assert_close(member[1].running_mean, member[0](INPUTS).mean(0))
