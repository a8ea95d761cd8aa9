from functools import partial

import pytest
import torch
from pytest import approx  # noqa: PT013
from torch import nn
from torch.utils.data import TensorDataset

import pacdiag
from pacdiag.torch import (
    Ensemble,
    fit,
    predict,
)
from pacdiag.torch.methods import SecondOrder
from tests.helpers import refused
from tests.torch.toys import (
    SGD,
    assert_same_weights,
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


def test_a_prior_is_a_weight_decay():
    decayed = train(
        perceptron, DATA, optimizer=partial(torch.optim.SGD, lr=0.1, weight_decay=4 / 101)
    )
    assert_same_weights(
        train(perceptron, DATA, optimizer=partial(torch.optim.SGD, lr=0.1), prior_sd=0.5),
        decayed,
        1e-6,
    )


@pytest.mark.parametrize(
    ("arguments", "code", "facts"),
    [
        ({"train": (INPUTS, LABELS + 1)}, "bad_label", {"label": 3, "saying": "3 classes"}),
        ({"train": TensorDataset(INPUTS, LABELS - 1)}, "bad_label", {"label": -1}),
        ({"train": (INPUTS, INPUTS[:, 0])}, "bad_label", {"saying": "task='regression'"}),
        ({"train": (INPUTS, LABELS[1:])}, "label_count", {"option": "train", "saying": "101"}),
        ({"train": (INPUTS[:0], LABELS[:0])}, "empty_input", {"option": "train"}),
        ({"train": (INPUTS[:, 1:], LABELS)}, "network_rejects_batch", {"shape": (101, 5)}),
        ({"train": INPUTS}, "not_a_pair", {"option": "train"}),
        ({"validation": INPUTS}, "not_a_pair", {"option": "validation"}),
        ({"validation": (INPUTS, LABELS + 1)}, "bad_label", {}),
        ({"train": (INPUTS, (INPUTS[:, :3] > 0).float())}, "not_one_hot", {}),
        ({"compile": "bogus"}, "bad_option", {"option": "compile"}),
        ({"task": "gaussian"}, "bad_output_shape", {"saying": "two columns"}),
        ({"task": "regression"}, "bad_output_shape", {"shape": (1, 101, 3)}),
        ({"method": "bagging"}, "bad_option", {"option": "method"}),
        ({"members": 0}, "bad_option", {"option": "members"}),
        ({"epochs": 2.5}, "bad_option", {"option": "epochs"}),
        ({"device": "abacus"}, "bad_option", {"option": "device"}),
        ({"optimizer": torch.optim.LBFGS}, "bad_option", {"option": "optimizer"}),
        ({"model": Ensemble(perceptron, 2), "members": 3}, "ensemble_size", {}),
    ],
)
def test_refusals(arguments, code, facts):
    with refused(code, **facts):
        fit(**{"model": perceptron, "train": DATA, "progress": False, **arguments})
