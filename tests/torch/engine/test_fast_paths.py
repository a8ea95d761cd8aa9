"""The channels-last layout, mixed precision and compiling."""

from functools import partial

import pytest
import torch
from torch import nn

from pacdiag.torch.engine import devices
from tests.torch.toys import (
    SGD,
    assert_same_weights,
    convolutional,
    normalised,
    perceptron,
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.head = nn.Conv2d(2, 4, 2), nn.Linear(16, 3)

    def forward(self, images):
        return self.head(self.convolution(images).view(-1, 16))


def test_channels_last_is_used_unless_the_network_cannot_take_it():
    data = torch.randn(101, 2, 3, 3), LABELS
    reshaping = train(lambda: nn.Sequential(nn.Conv2d(2, 4, 2), nn.Flatten()), data).members[0]
    assert not reshaping[0].weight.is_contiguous()
    assert train(Viewing, data).members[0].convolution.weight.is_contiguous()


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_stays_near_float32(precision):
    exact, mixed = (
        train(perceptron, DATA, precision=p, optimizer=SGD) for p in ("float32", precision)
    )
    assert exact.history[-1].train_loss != mixed.history[-1].train_loss
    assert_same_weights(mixed, exact, 0.02)


@pytest.mark.parametrize("native", [False, True])
def test_a_cpu_uses_bfloat16_only_where_it_pays(native, monkeypatch):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: native)
    choose = partial(devices.choose_precision, "auto", torch.device("cpu"))
    assert choose(convolutional(), True) == (torch.bfloat16 if native else None)
    assert choose(convolutional(), False) is choose(perceptron(), True) is None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("factory", "method"), [(perceptron, "second-order"), (normalised, "ensemble")]
)
def test_compiled_training_gives_the_same_weights(factory, method, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    run = partial(train, factory, problem(40), method=method, optimizer=SGD)
    assert_same_weights(run(compile=True), run(), 1e-5)
