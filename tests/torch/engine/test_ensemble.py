import copy
from functools import partial

import pytest
import torch
from torch import nn

from pacdiag.torch import Ensemble
from tests.helpers import refused
from tests.torch.toys import (
    SGD,
    assert_same_weights,
    convolutional,
    normalised,
    perceptron,
    problem,
)

INPUTS, LABELS = problem(20)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.bare = nn.Parameter(torch.randn(6, 3))

    def forward(self, inputs):
        return self.second(self.first(inputs).tanh()) @ self.bare


class Projected(nn.Linear):
    """Holds a random tensor that is neither a parameter nor a buffer."""

    def __init__(self):
        super().__init__(6, 3)
        self.projection = torch.randn(6, 6)

    def forward(self, inputs):
        return super().forward(inputs @ self.projection)


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)
        self.calls = 0

    def forward(self, inputs):
        self.calls += self.training
        return self.calls * super().forward(inputs)


class Recurrent(nn.LSTM):
    def __init__(self):
        super().__init__(1, 3, batch_first=True)

    def forward(self, inputs):
        return super().forward(inputs[..., None])[0][:, -1]


def test_each_member_has_a_start_of_its_own_that_depends_on_the_seed_alone():
    state = torch.get_rng_state()
    three, two, other = Ensemble(Tied, 3), Ensemble(Tied, 2), Ensemble(Tied, 2, seed=1)
    assert torch.equal(state, torch.get_rng_state())
    assert len({member.bare.sum().item() for member in (*three, *other)}) == 5
    assert_same_weights(three[1], two[1])


def test_a_module_is_no_factory():
    network = perceptron()
    with refused("not_a_factory", saying="lambda: Net()"):
        Ensemble(network, 2)
    with refused("shared_parameters"):
        Ensemble(lambda: network, 2)
    with pytest.warns(UserWarning, match="same weights"):
        Ensemble(lambda: copy.deepcopy(network), 2)


@pytest.mark.parametrize("factory", [perceptron, normalised, convolutional, Tied])
@pytest.mark.parametrize("per_member", [False, True])
def test_vectorised_steps_leave_each_member_as_its_own_steps_would(factory, per_member):
    ensemble = Ensemble(factory, 3, vectorize=True)
    alone, optimizer = copy.deepcopy(list(ensemble)), SGD(ensemble.parameters())
    inputs = torch.stack([INPUTS + m * per_member for m in range(3)])
    for _ in range(2):
        optimizer.zero_grad()
        outputs = ensemble(inputs if per_member else INPUTS, per_member=per_member)
        sum(nn.functional.cross_entropy(logits, LABELS) for logits in outputs).backward()
        optimizer.step()
    for member, network, batch in zip(ensemble, alone, inputs, strict=True):
        optimizer = SGD(network.parameters())
        for _ in range(2):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch), LABELS).backward()
            optimizer.step()
        assert_same_weights(member, network, 1e-5)


@pytest.mark.parametrize("vectorize", [False, True])
@pytest.mark.parametrize("layers", [[], [nn.LayerNorm(6)]], ids=["products", "vmap"])
def test_dropout_draws_a_mask_for_each_member(vectorize, layers):
    def factory():
        return nn.Sequential(*copy.deepcopy(layers), nn.Linear(6, 50), nn.Dropout())

    ensemble = Ensemble(factory, 2, vectorize=vectorize)
    dropped = ensemble(INPUTS) == 0
    assert 0.35 < (dropped[0] != dropped[1]).float().mean() < 0.65
    assert (ensemble.eval()(INPUTS) != 0).all()


@pytest.mark.parametrize(
    "factory", [Projected, Counting, Recurrent, partial(normalised, momentum=None)]
)
def test_what_vmap_would_get_wrong_runs_in_a_loop(factory):
    ensemble = Ensemble(factory, 2)
    torch.testing.assert_close(ensemble(INPUTS), Ensemble(factory, 2, vectorize=False)(INPUTS))
    assert ensemble.vectorize is False
    with refused("not_vectorizable", option="vectorize"):
        Ensemble(factory, 2, vectorize=True)(INPUTS)


def test_members_that_differ_only_in_a_setting_run_in_a_loop():
    rates = iter([0.1, 0.9])
    ensemble = Ensemble(lambda: normalised(next(rates)), 2)
    ensemble(INPUTS)
    assert ensemble.vectorize is False


@pytest.mark.parametrize(("factory", "vectorised"), [(normalised, True), (convolutional, False)])
def test_the_choice_on_a_cpu(factory, vectorised):
    ensemble = Ensemble(factory, 2)
    ensemble(INPUTS)
    assert ensemble.vectorize is vectorised
    assert [b.item() for b in ensemble.buffers() if b.ndim == 0] == [1, 1]  # batches counted
