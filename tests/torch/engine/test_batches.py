import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from pacdiag.torch import (
    Ensemble,
)
from tests.torch.toys import (
    assert_same_weights,
    perceptron,
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()


def test_arrays_and_datasets_train_as_tensors_do():
    expected = train(perceptron, DATA)
    for data in (
        (INPUTS.double().numpy(), np.float32(LABELS.tolist())[:, None]),
        TensorDataset(*DATA),
    ):
        assert_same_weights(train(perceptron, data), expected, 1e-6)


def test_one_hot_labels():
    assert_same_weights(train(perceptron, (INPUTS, torch.eye(3)[LABELS])), train(perceptron, DATA))


class Spy(nn.Linear):
    def __init__(self):
        super().__init__(1, 2)
        self.seen = []

    def forward(self, inputs):
        self.seen += inputs.flatten().tolist() if self.training else []
        return super().forward(inputs)


NUMBERED = torch.arange(41.0)[:, None], torch.arange(41) % 2


SOURCES = {
    "tensors": NUMBERED,
    "dataset": TensorDataset(*NUMBERED),
    "loader": DataLoader(TensorDataset(*NUMBERED), 8, shuffle=True, generator=torch.Generator()),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("method", "orders"), [("ensemble", 3), ("second-order", 1)])
def test_who_sees_what(source, method, orders):
    def run():
        options = {"method": method, "epochs": 2, "augment": lambda x: x + torch.rand(1) / 2}
        members = train(Ensemble(Spy, 3, vectorize=False), SOURCES[source], **options).members
        return np.array([member.seen for member in members]).reshape(3, 2, 41)

    seen = run()
    assert (np.sort(seen // 1) == np.arange(41)).all()
    assert len(np.unique(seen.reshape(6, 41) // 1, axis=0)) == 2 * orders
    assert len(set(seen[:, 0, 0] % 1)) == orders
    assert (run() == seen).all()
