import pytest
import torch

from pacdiag.torch import (
    models,
)


@pytest.mark.parametrize(
    ("factory", "weights"),
    # The usual ResNet20 has 269,722, without the two 1x1 shortcuts.
    [(models.mlp, 15_910), (models.lenet5, 697_046), (models.resnet20, 269_722 + 544 + 2112)],
)
def test_architectures(factory, weights):
    assert sum(parameter.numel() for parameter in factory().parameters()) == weights
    assert factory((1, 28, 28), 7)(torch.rand(2, 1, 28, 28)).shape == (2, 7)


def test_a_residual_can_be_negative():
    assert models.resnet20()[1][0].residual(torch.rand(2, 16, 8, 8)).min() < 0
