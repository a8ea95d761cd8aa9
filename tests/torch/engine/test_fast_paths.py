"""The channels-last layout, mixed precision and compiling."""

from functools import partial

import pytest
import torch
from torch import nn

from pacdiag.torch import Ensemble
from pacdiag.torch.engine import devices, trials
from tests.helpers import refused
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


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("vectorize", [False, True])
@pytest.mark.parametrize("method", ["ensemble", "second-order"])
def test_one_compilation_serves_all_members_and_the_last_batch(vectorize, method, monkeypatch):
    compiled, calls = [], []

    def backend(graph, inputs, **options):
        compiled.append(graph)
        return lambda *arguments: calls.append(1) or graph(*arguments)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    ensemble = Ensemble(perceptron, 3, vectorize=vectorize)
    train(ensemble, problem(50), method=method, compile="reduce-overhead")
    assert len(compiled) == 1
    assert len(calls) == 3 * 2 * (1 if vectorize else 3)  # epochs, whole batches, networks


class CastsUnderVmap(nn.Linear):
    """CUDA's autocast reaches inside vmap, and a CPU's does not. This layer acts as on CUDA."""

    def forward(self, inputs):
        if torch.is_autocast_enabled("cpu"):
            return nn.functional.linear(inputs.bfloat16(), self.weight.bfloat16())
        return nn.functional.linear(inputs, self.weight)


def half_into_batch_norm():
    return nn.Sequential(CastsUnderVmap(6, 3, bias=False), nn.BatchNorm1d(3))


def test_vectorising_is_tried_in_the_precision_of_the_step():
    run = partial(train, train=DATA, precision="bfloat16")
    first = run(half_into_batch_norm, precision="float32").members
    assert first.vectorize
    assert not run(first).members.vectorize  # that was no order of the user's
    looped = run(Ensemble(half_into_batch_norm, 3, vectorize=False))
    assert_same_weights(run(half_into_batch_norm), looped)
    with refused("not_vectorizable"):
        run(Ensemble(half_into_batch_norm, 3, vectorize=True))


def test_any_failure_while_timing_means_a_loop(monkeypatch):
    def failing(*arguments):
        raise RuntimeError("no kernel for this")

    monkeypatch.setattr(trials, "run_stacked", failing)
    assert not trials.is_faster([perceptron(), perceptron()], INPUTS)


@pytest.mark.parametrize("dampening", [0, 0.5])
def test_fused_sgd_survives_a_first_step_that_overflows(dampening, monkeypatch):
    def poisoned(tensor, **options):
        return torch.full_like(tensor, torch.nan, **options)

    def start():
        return Ensemble(lambda: nn.Linear(6, 3), 3, vectorize=False)

    def trained(fused, epochs):
        optimizer = partial(SGD, lr=1e-4, dampening=dampening, fused=fused)
        options = {"optimizer": optimizer, "precision": "float16", "batch_size": 200}
        return train(start(), (100 * INPUTS, LABELS), epochs=epochs, **options).members

    assert_same_weights(trained(False, 1)[0], start()[0])  # the only step was skipped
    unfused = trained(False, 15)
    assert (unfused[0].weight - start()[0].weight).abs().max() > 0.01
    monkeypatch.setattr(torch, "empty_like", poisoned)
    assert_same_weights(trained(True, 15), unfused, 1e-4)


@pytest.mark.parametrize("deterministic", [False, True])
def test_cudnn_times_its_algorithms_during_fit_only(deterministic, monkeypatch):
    cudnn, seen = torch.backends.cudnn, set()
    monkeypatch.setattr(cudnn, "deterministic", deterministic)
    train(perceptron, DATA, augment=lambda inputs: seen.add(cudnn.benchmark) or inputs)
    assert seen == {not deterministic}
    assert not cudnn.benchmark
