from functools import partial

import numpy as np
import pytest
import torch
from pytest import approx  # noqa: PT013
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pacdiag
from pacdiag.torch import Ensemble, fit, predict
from pacdiag.torch.engine import devices
from pacdiag.torch.methods import SecondOrder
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


@pytest.mark.parametrize("method", ["ensemble", SecondOrder(diversity_weight=0)])
@pytest.mark.parametrize("vectorize", [False, True])
def test_a_rate_and_a_decay_mean_what_they_do_for_one_network(method, vectorize):
    ensemble = Ensemble(normalised, 3, vectorize=vectorize)
    train(ensemble, DATA, method=method, batch_size=101, optimizer=SGD)
    for member, network in zip(ensemble, Ensemble(normalised, 3), strict=True):
        optimizer = SGD(network.parameters())
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(INPUTS), LABELS).backward()
            optimizer.step()
        assert_same_weights(member, network, 1e-5)


def test_arrays_and_datasets_train_as_tensors_do():
    expected = train(perceptron, DATA)
    for data in (
        (INPUTS.double().numpy(), np.float32(LABELS.tolist())[:, None]),
        TensorDataset(*DATA),
    ):
        assert_same_weights(train(perceptron, data), expected, 1e-6)


def test_one_hot_labels():
    assert_same_weights(train(perceptron, (INPUTS, torch.eye(3)[LABELS])), train(perceptron, DATA))


def test_a_frozen_part_stays_frozen():
    def factory():
        return nn.Sequential(nn.BatchNorm1d(6).requires_grad_(False).eval(), normalised())

    member = train(factory, DATA).members[1]
    assert (member[0].num_batches_tracked, member[1][1].num_batches_tracked) == (0, 15)


def test_an_embeddings_padding_stays_zero_in_every_member():
    def factory():
        return nn.Sequential(nn.Embedding(2, 4, padding_idx=0), nn.Flatten(), nn.Linear(24, 3))

    run = train(factory, ((INPUTS > 0).long(), LABELS))
    assert not any(member[0].weight[0].any() for member in run.members)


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


def test_the_history_is_the_cores_decomposition(capsys):
    held = problem(seed=1)
    state = torch.get_rng_state()
    run = train(perceptron, DATA, validation=held, optimizer=SGD, schedule="cosine", progress=True)
    assert torch.equal(state, torch.get_rng_state())
    parts, last = pacdiag.diagnose(predict(run, held)).decomposition.log_loss, run.history[-1]
    assert last.validation_loss == approx(parts.ensemble_loss)
    assert (last.jensen_gap, last.diversity) == approx((parts.jensen_gap, parts.diversity))
    assert [epoch.learning_rate for epoch in run.history] == approx([0.1, 0.075, 0.025])
    assert last.train_loss < run.history[1].train_loss < run.history[0].train_loss
    assert capsys.readouterr().err.count("validation") == 3


@pytest.mark.parametrize(
    ("name", "shares"),
    [
        ("constant", [1] * 10),
        ("ramp", [1, 1, 1, 1, 1, 1, 0.7525, 0.505, 0.2575, 0.01]),
        ("steps", [1, 1, 1, 0.2, 0.2, 0.2, 0.04, 0.04, 0.008, 0.008]),
    ],
)
def test_schedules_by_name(name, shares):
    run = train(perceptron, DATA, optimizer=SGD, schedule=name, epochs=10)
    assert [epoch.learning_rate / 0.1 for epoch in run.history] == approx(shares)


def test_a_method_keeps_its_schedule_under_another_optimizer():
    run = train(perceptron, DATA, method="dca", optimizer=partial(SGD, weight_decay=0), epochs=10)
    assert run.history[-1].learning_rate == approx(0.001)


def test_an_unknown_schedule_is_refused():
    with pytest.raises(pacdiag.InputError, match="schedule must be one of 'constant'"):
        train(perceptron, DATA, schedule="linear")


def test_the_second_order_loss_buys_diversity():
    noisy = INPUTS, torch.randint(3, (101,), generator=torch.Generator().manual_seed(0))
    plain, diverse = (
        train(perceptron, noisy, validation=noisy, epochs=20, optimizer=SGD, method=method)
        for method in (SecondOrder(diversity_weight=0), SecondOrder(diversity_weight=2))
    )
    assert diverse.history[-1].diversity > 3 * plain.history[-1].diversity


@pytest.mark.parametrize("method", ["ensemble", SecondOrder(diversity_weight=0.5)])
@pytest.mark.parametrize(("task", "outputs"), [("regression", 1), ("gaussian", 2)])
def test_regression_finds_the_line_and_the_noise(method, task, outputs, tmp_path):
    inputs = problem(1000)[0]
    data = inputs[:, :1], 2 * inputs[:, 0] + 0.5 * inputs[:, 1]
    options = {"optimizer": partial(torch.optim.Adam, lr=0.03), "batch_size": 100, "epochs": 80}
    run = train(partial(nn.Linear, 1, outputs), data, method=method, task=task, **options)
    report = pacdiag.diagnose(predict(run, data, out=tmp_path / "test.npz"))
    assert report.decomposition.squared_loss.ensemble_loss == approx(0.25, rel=0.15)
    assert task == "regression" or report.uncertainty.aleatoric == approx(0.25, rel=0.2)
    assert pacdiag.diagnose(pacdiag.load(tmp_path / "test.npz")).regime == report.regime


def test_predict_takes_any_modules_and_leaves_them_as_they_were(tmp_path):
    networks = {"plain": perceptron().double().eval(), "other": normalised(0.5)}
    shuffled = DataLoader(TensorDataset(*DATA), 7, shuffle=True)
    predict(networks, shuffled, out=tmp_path / "new/test.npz", classes=[*"abc"])
    assert [network.training for network in networks.values()] == [False, True]
    report = pacdiag.diagnose(pacdiag.load(tmp_path / "new/test.npz"))
    expected = nn.functional.cross_entropy(networks["other"].eval()(INPUTS), LABELS)
    assert report.names == ("plain", "other")
    assert report.decomposition.log_loss.member_losses[1] == approx(expected.item(), rel=1e-5)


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"train": (INPUTS, LABELS + 1)}, "label 3 is out of range"),
        ({"train": TensorDataset(INPUTS, LABELS - 1)}, "label -1 is out of range"),
        ({"train": (INPUTS, INPUTS[:, 0])}, "task='regression'"),
        ({"train": (INPUTS, LABELS[1:])}, "101 inputs"),
        ({"train": (INPUTS[:0], LABELS[:0])}, "empty"),
        ({"train": (INPUTS[:, 1:], LABELS)}, r"cannot take a batch of shape \(101, 5\)"),
        ({"train": INPUTS}, "pair"),
        ({"validation": INPUTS}, "validation must be a pair"),
        ({"validation": (INPUTS, LABELS + 1)}, "out of range"),
        ({"train": (INPUTS, (INPUTS[:, :3] > 0).float())}, "not one-hot"),
        ({"compile": "bogus"}, "cannot be used"),
        ({"task": "gaussian"}, "two columns"),
        ({"task": "regression"}, r"must be \[members, batch\]"),
        ({"method": "bagging"}, "method must be one of"),
        ({"members": 0}, "members must be"),
        ({"epochs": 2.5}, "epochs must be"),
        ({"device": "abacus"}, "cannot be used"),
    ],
)
def test_refusals(arguments, message):
    with refused(message):
        fit(**{"model": perceptron, "train": DATA, "progress": False, **arguments})
