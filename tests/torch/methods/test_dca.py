import copy
from functools import partial

import numpy as np
import pytest
import torch

from pacdiag.torch import (
    Ensemble,
    methods,
    models,
)
from pacdiag.torch.engine.method import Stepper
from pacdiag.torch.engine.modules import flat
from pacdiag.torch.engine.tasks import task_named
from pacdiag.torch.methods.dca import divergence
from pacdiag.torch.methods.dca_picking import GRANULARITIES, ChannelPicker, components
from tests.torch.toys import (
    SGD,
    assert_same_weights,
    normalised,
    perceptron,
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()


@pytest.mark.parametrize("granularity", GRANULARITIES)
def test_dca_with_one_copy_is_plain_training(granularity):
    run = partial(
        train,
        normalised,
        DATA,
        members=1,
        optimizer=partial(SGD, weight_decay=0),
        prior_sd=1,
        schedule="constant",
    )
    assert_same_weights(run(method=methods.DCA(granularity=granularity, copies=1)), run(), 1e-6)


def test_dcwa_is_the_mean_of_its_copies():
    copies = Ensemble(perceptron, 5)
    (member,) = train(copies, DATA, method="dcwa").members
    weights = torch.stack([flat(network) for network in copies])
    assert weights.std(0).min() > 0
    torch.testing.assert_close(flat(member), weights.mean(0))


@pytest.mark.parametrize("granularity", GRANULARITIES)
def test_unpicked_copies_do_not_move(granularity, monkeypatch):
    copies, step, randint = Ensemble(perceptron, 3), Stepper.step, torch.randint
    moves = []

    def watched(self, batch):
        before = copy.deepcopy(copies)
        if moves:  # by now every copy may have momentum
            monkeypatch.setattr(torch, "randint", lambda _, *a, **k: randint(2, *a, **k))
        losses = step(self, batch)
        moves.append(
            [not torch.equal(flat(a), flat(b)) for a, b in zip(before, copies, strict=True)]
        )
        return losses

    monkeypatch.setattr(Stepper, "step", watched)
    train(copies, DATA, method=methods.DCA(granularity=granularity, copies=3))
    assert np.any(moves[1:], axis=0).tolist() == [True, True, False]


def test_a_resnets_components():
    sizes = [len(components(models.resnet20(), granularity)) for granularity in GRANULARITIES]
    assert sizes == [22, 22, 11, 5, 1]


def test_the_consistency_loss_is_a_kl_divergence():
    first, second = INPUTS[:, :2], INPUTS[:, 2:4]
    for task, make in [
        ("classification", lambda x: torch.distributions.Categorical(logits=x)),
        ("gaussian", lambda x: torch.distributions.Normal(x[:, 0], x[:, 1].exp())),
    ]:
        expected = torch.distributions.kl_divergence(make(first), make(second)).mean()
        torch.testing.assert_close(divergence(first, second, task_named(task)), expected)


def test_channels_get_the_gradients_that_autograd_gives_through_their_stack():
    copies = [
        {"w": torch.randn(5, 2, requires_grad=True), "frozen": torch.randn(5)} for _ in range(3)
    ]
    stack, picker = (
        torch.stack([copy["w"] for copy in copies]),
        ChannelPicker(copies, [["w", "frozen"]]),
    )
    total = 0
    for power in 1, 2, 3:
        picked = picker.pick()["w"]
        picked.pow(power).sum().backward()
        total = total + (stack.pow(power) * (stack == picked)).sum()
    expected = torch.autograd.grad(total, [copy["w"] for copy in copies])
    picker.hand_back_gradients()
    torch.testing.assert_close([copy["w"].grad for copy in copies], list(expected))
    assert [copy["frozen"].grad for copy in copies] == [None] * 3
