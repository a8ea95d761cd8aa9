import pytest
import torch

from pacdiag.torch import (
    landscape,
    methods,
)
from pacdiag.torch.engine.modules import flat
from tests.torch.toys import (
    perceptron,
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()


def test_landscape_tools():
    checkpoints = list(
        train(perceptron, DATA, method=methods.Trajectory(runs=2), members=14, epochs=7).members
    )
    cosines = landscape.weight_cosines(checkpoints)
    expected = torch.cosine_similarity(flat(checkpoints[0]), flat(checkpoints[9]), 0).item()
    assert cosines[0, 9] == pytest.approx(expected, abs=1e-6)
    assert cosines[:7, :7].min() > 0.9 > cosines[:7, 7:].max()

    weights = torch.stack([flat(network) for network in checkpoints[:7]])

    def samples(kind, scale):
        return torch.stack(
            list(map(flat, landscape.subspace_samples(checkpoints[:7], kind, 300, scale=scale)))
        )

    assert (samples("random", 2) - weights[-1]).norm(dim=1).mean().item() == pytest.approx(
        1, abs=0.15
    )
    assert (samples("dropout", 0.5) == 0).float().mean().item() == pytest.approx(0.25, abs=0.04)
    spread = (samples("diagonal", 3) - weights.mean(0)) / weights.std(0, correction=0)
    assert spread.square().mean().item() == pytest.approx(3, rel=0.25)
    assert torch.linalg.matrix_rank(samples("low_rank", 1) - weights.mean(0), 1e-3) == 5
