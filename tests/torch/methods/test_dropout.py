import pytest
import torch
from torch import nn

from tests.torch.toys import (
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()


def test_a_dropout_member_is_one_function_and_their_mean_is_the_networks():
    def factory():
        return nn.Sequential(nn.Dropout(0.25), nn.Linear(6, 3))

    members = train(factory, DATA, method="dropout", members=400).members
    torch.testing.assert_close(members[0](INPUTS[:5]), members[0](INPUTS)[:5])
    masks = torch.cat([member[0](torch.ones(1, 6)) for member in members])
    assert masks.unique().tolist() == pytest.approx([0, 4 / 3])
    assert masks.mean().item() == pytest.approx(1, abs=0.05)


def test_a_dropout_layer_that_is_used_twice_has_two_masks():
    class Twice(nn.Linear):
        def __init__(self):
            super().__init__(6, 6)
            self.drop = nn.Dropout()

        def forward(self, inputs):
            return self.drop(self.drop(super().forward(inputs)))

    members = train(Twice, DATA, method="dropout", members=100).members
    assert (members(INPUTS) != 0).float().mean().item() == pytest.approx(0.25, abs=0.07)


def test_a_layer_that_was_in_evaluation_mode_gets_a_mask_too():
    def factory():
        return nn.Sequential(nn.Dropout().eval(), nn.Linear(6, 3))

    members = train(factory, DATA, method="dropout", members=20, epochs=1).members
    masks = torch.cat([member[0](torch.ones(1, 6)) for member in members])
    assert masks.unique().tolist() == [0, 2]
