import copy
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import pacdiag
from pacdiag.cli.train import _METHODS
from pacdiag.torch import Ensemble, landscape, load_run, methods, models, predict
from pacdiag.torch.engine import stepping
from pacdiag.torch.engine.modules import flat, refresh_batch_norm
from pacdiag.torch.engine.tasks import task_named
from pacdiag.torch.methods.dca import components, divergence
from tests.helpers import refused
from tests.torch.test_checkpoints import interrupted
from tests.torch.test_posteriors import assert_gaussian, draws_of
from tests.torch.toys import SGD, assert_same_weights, normalised, perceptron, problem, train

DATA = INPUTS, LABELS = problem()
pytestmark = pytest.mark.filterwarnings("ignore:HMC has not converged")


def test_the_command_offers_every_method():
    assert set(_METHODS) == set(methods._BY_NAME)


@pytest.mark.parametrize("task", ["classification", "gaussian"])
@pytest.mark.parametrize("name", _METHODS[2:])
def test_each_gives_members_that_differ_and_resumes_and_reloads_exactly(
    name, task, tmp_path, monkeypatch
):
    factory = partial(
        models.mlp,
        (6,),
        3 if task == "classification" else 2,
        (4,),
        dropout=0.3 * (name == "dropout"),
    )
    data = DATA if task == "classification" else (INPUTS, INPUTS[:, 0] + INPUTS[:, 1].sin())
    method = methods.HMC(most_steps=5) if name == "hmc" else name
    run = partial(
        train, factory, data, method=method, task=task, members=4, epochs=6, batch_size=50
    )
    interrupted(monkeypatch, 5 if name == "hmc" else 10, partial(run, out=tmp_path))
    with refused("not finished"):
        load_run(tmp_path, factory)
    found, *others = (
        np.array(predict(each, data).members)
        for each in (run(), run(out=tmp_path), run(out=tmp_path), load_run(tmp_path, factory))
    )
    assert all((found == other).all() for other in others)
    assert len(found) == (1 if name in ("swa", "dcwa") else 4)
    assert len(np.unique(found, axis=0)) > 1 or len(found) == 1


def test_a_prior_is_a_weight_decay():
    decayed = train(
        perceptron, DATA, optimizer=partial(torch.optim.SGD, lr=0.1, weight_decay=4 / 101)
    )
    assert_same_weights(
        train(perceptron, DATA, optimizer=partial(torch.optim.SGD, lr=0.1), prior_sd=0.5),
        decayed,
        1e-6,
    )


def test_swa_is_the_mean_of_the_iterates_and_swags_draws_have_their_covariance():
    run = partial(
        train,
        partial(nn.Linear, 1, 2),
        (INPUTS[:, :1], LABELS % 2),
        optimizer=SGD,
        epochs=10,
        schedule="constant",
    )
    iterates = draws_of(run(method="trajectory", members=10))[4:]
    assert_allclose(
        draws_of(run(method=methods.SWA(start=0.4)))[0], iterates.mean(axis=0), atol=1e-6
    )
    deviations = (iterates - iterates.cumsum(axis=0) / np.arange(1, 7)[:, None])[-4:]
    covariance = (np.diag(iterates.var(axis=0).clip(1e-6)) + deviations.T @ deviations / 3) / 2
    assert_gaussian(
        draws_of(run(method=methods.SWAG(start=0.4, rank=4), members=2000)),
        iterates.mean(axis=0),
        covariance,
    )


def test_batch_norm_is_refreshed_with_batches_weighted_by_size():
    network = nn.Sequential(nn.Linear(1, 1, bias=False), nn.BatchNorm1d(1)).eval()
    nn.init.constant_(network[0].weight, (1 + 3) / 2)
    refresh_batch_norm(network, [torch.tensor([[1.0], [3.0]])])
    assert network[1].running_mean == 4
    refresh_batch_norm(network, [torch.zeros(2, 1), torch.ones(6, 1)])
    assert (network[1].running_mean, network[1].momentum, network.training) == (1.5, 0.1, False)

    for member in train(normalised, DATA, method="multiswag", epochs=4).members:
        torch.testing.assert_close(member[1].running_mean, member[0](INPUTS).mean(0))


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


@pytest.mark.parametrize("name", ["vi", "dca", "multiswag", "trajectory"])
def test_unsaved_buffers_and_layers_listed_twice(name):
    class Odd(nn.Sequential):
        def __init__(self):
            super().__init__(shared := nn.Linear(6, 6), nn.Tanh(), shared, nn.Linear(6, 3))
            self.register_buffer("turn", torch.randn(6, 6), persistent=False)

        def forward(self, inputs):
            return super().forward(inputs @ self.turn)

    method = methods.Trajectory(runs=3) if name == "trajectory" else methods._BY_NAME[name]()
    networks = Ensemble(Odd, method._networks(3))
    before = [id(parameter) for parameter in networks.parameters()]
    members = train(networks, DATA, method=method, epochs=4).members
    assert [id(parameter) for parameter in networks.parameters()] == before
    own = networks if len(networks) == 3 else [networks[0]] * 3
    assert all(torch.equal(a.turn, b.turn) for a, b in zip(members, own, strict=True))


@pytest.mark.parametrize("name", ["ensemble", "vi", "sgld", "sghmc", "swag", "laplace", "dca"])
def test_the_command_learns_a_regression_in_any_units(name, tmp_path, command):
    inputs = problem(500)[0][:, :2].numpy()
    np.savez(
        tmp_path / "own.npz",
        x=10 * inputs + 50,
        y=20 * (inputs[:, 0] + 0.3 * problem(500, 1)[0][:, 0].numpy()) + 100,
    )
    flags = f"--model mlp --task gaussian --method {name} --epochs 60 --json --quiet"
    done = command(
        "train", "--dataset", tmp_path / "own.npz", "--out", tmp_path / "run", *flags.split()
    )
    parts = json.loads(done.out)["decomposition"]
    assert parts["log_loss"]["ensemble_loss"] < 3.8  # the noise alone gives 3.2, and a constant 4.5


GRANULARITIES = ["channel", "layer", "block", "stage", "model"]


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
    copies, step, randint = Ensemble(perceptron, 3), stepping.Stepper.step, torch.randint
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

    monkeypatch.setattr(stepping.Stepper, "step", watched)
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


def test_a_learned_prior_never_sees_the_certified_examples_and_the_bound_holds(tmp_path):
    inputs, labels = problem(2000)
    method = methods.VI(objective="bound", prior_share=0.5, draws=2000)
    options = {
        "method": method,
        "members": 30,
        "epochs": 4,
        "optimizer": partial(torch.optim.Adam, lr=0.02),
    }
    seen = []
    run = train(
        perceptron,
        (inputs, labels),
        augment=lambda x: seen.append(x[:, 0]) or x,
        out=tmp_path,
        **options,
    )
    early, late = (set(half.tolist()) for half in torch.cat(seen[1:]).chunk(2))
    assert (len(early), len(late), early & late) == (1000, 1000, set())
    error = pacdiag.decompose(
        pacdiag.score(predict(run, problem(5000, seed=1))), "zero_one"
    ).gibbs_loss
    assert error < run.certificate.value < 0.3
    assert (run.certificate.n_examples, run.certificate.kl) == (1000, run.diagnostics["kl"])
    assert load_run(tmp_path, perceptron).certificate == run.certificate


@pytest.mark.parametrize(
    ("factory", "options", "message"),
    [
        (normalised, {"method": "hmc"}, "cannot run a network with BatchNorm1d"),
        (perceptron, {"method": "hmc", "members": 30}, "as many epochs after warm-up"),
        (perceptron, {"method": "dropout"}, "needs a dropout layer"),
        (lambda: perceptron().append(nn.ReLU(True)), {"method": "laplace"}, "final nn.Linear"),
        (normalised, {"method": methods.VI(objective="bound")}, "has no certificate"),
        (Ensemble(perceptron, 1), {"method": methods.VI(objective="bound")}, "Pass the factory"),
        (perceptron, {"method": "swag", "epochs": 1}, "two epochs"),
        (perceptron, {"method": "sgld", "optimizer": SGD}, "its own update"),
        (perceptron, {"method": "vi", "optimizer": SGD}, "already a weight decay"),
        (perceptron, {"method": "vi", "task": "regression"}, "task='gaussian'"),
    ],
)
def test_refusals(factory, options, message):
    with refused(message):
        train(factory, DATA, **options)


@pytest.mark.parametrize(
    "flags",
    [
        "dropout",
        "sghmc --lr 0.01 --option cyclical=true",
        "hmc --option most-steps=3 --prior-sd 0.5",
    ],
)
def test_command(flags, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("own.npz", x=INPUTS, y=LABELS)
    done = command(
        *f"train --dataset own.npz --model mlp --out run --json --method {flags}".split()
    )
    assert json.loads(done.out)["decomposition"]["log_loss"]["jensen_gap"] > 0
    stored = json.loads(Path("run/history.json").read_text())
    assert ("r_hat" in stored["diagnostics"]) == ("r_hat:" in done.err) == ("hmc --option" in flags)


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
