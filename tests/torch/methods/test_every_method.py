import dataclasses
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from pacdiag._training_methods import TRAINING_METHODS
from pacdiag.torch import (
    Ensemble,
    load_run,
    methods,
    models,
    predict,
)
from pacdiag.torch.engine import checkpoints
from pacdiag.torch.methods.by_name import method_named
from tests.helpers import refused
from tests.torch.toys import (
    SGD,
    interrupted,
    normalised,
    perceptron,
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()

pytestmark = pytest.mark.filterwarnings("ignore:HMC has not converged")


@pytest.mark.parametrize("name", TRAINING_METHODS)
def test_a_method_is_registered_under_its_name(name):
    assert method_named(name).name == name


def test_every_public_method_is_registered():
    assert {getattr(methods, name).name for name in methods.__all__} <= set(TRAINING_METHODS)


@pytest.mark.parametrize("name", TRAINING_METHODS)
def test_no_other_setting_takes_the_place_of_an_option_in_a_checkpoint(name, tmp_path):
    method = methods.HMC(most_steps=2) if name == "hmc" else method_named(name)
    factory = partial(models.mlp, (6,), 3, dropout=method._dropout_rate)
    train(factory, DATA, method=method, out=tmp_path)
    settings = checkpoints.parse(checkpoints.contents(tmp_path), tmp_path)["settings"]
    options = {k: v for k, v in dataclasses.asdict(method).items() if v is not None}
    assert settings.items() >= options.items()


@pytest.mark.parametrize("task", ["classification", "gaussian"])
@pytest.mark.parametrize(
    "name", [name for name in TRAINING_METHODS if method_named(name)._draws_members]
)
def test_each_gives_members_that_differ_and_resumes_and_reloads_exactly(
    name, task, tmp_path, monkeypatch
):
    factory = partial(
        models.mlp,
        (6,),
        3 if task == "classification" else 2,
        (4,),
        dropout=0.3 if name == "dropout" else 0,
    )
    data = DATA if task == "classification" else (INPUTS, INPUTS[:, 0] + INPUTS[:, 1].sin())
    method = methods.HMC(most_steps=5) if name == "hmc" else name
    run = partial(
        train, factory, data, method=method, task=task, members=4, epochs=6, batch_size=50
    )
    interrupted(monkeypatch, 5 if name == "hmc" else 10, partial(run, out=tmp_path))
    with refused("unfinished_run", method=name):
        load_run(tmp_path, factory)
    found, *others = (
        np.array(predict(result, data).members)
        for result in (run(), run(out=tmp_path), run(out=tmp_path), load_run(tmp_path, factory))
    )
    assert all((found == other).all() for other in others)
    assert len(found) == (1 if name in ("swa", "dcwa") else 4)
    assert len(np.unique(found, axis=0)) > 1 or len(found) == 1


@pytest.mark.parametrize("name", ["vi", "dca", "multiswag", "trajectory"])
def test_unsaved_buffers_and_layers_listed_twice(name):
    class Odd(nn.Sequential):
        def __init__(self):
            super().__init__(shared := nn.Linear(6, 6), nn.Tanh(), shared, nn.Linear(6, 3))
            self.register_buffer("turn", torch.randn(6, 6), persistent=False)

        def forward(self, inputs):
            return super().forward(inputs @ self.turn)

    method = methods.Trajectory(runs=3) if name == "trajectory" else method_named(name)
    networks = Ensemble(Odd, method._networks(3))
    before = [id(parameter) for parameter in networks.parameters()]
    members = train(networks, DATA, method=method, epochs=4).members
    assert [id(parameter) for parameter in networks.parameters()] == before
    origins = networks if len(networks) == 3 else [networks[0]] * 3
    assert all(torch.equal(a.turn, b.turn) for a, b in zip(members, origins, strict=True))


BOUND, TANDEM = methods.VI(objective="bound"), methods.SecondOrder(loss="zero_one")


def rectified():
    return perceptron().append(nn.ReLU(inplace=True))


@pytest.mark.parametrize(
    ("factory", "options", "code", "facts"),
    [
        (normalised, {"method": "hmc"}, "unsuitable_network", {"layer": "BatchNorm1d"}),
        (perceptron, {"method": "hmc", "members": 30}, "run_too_short", {"saying": "warm-up"}),
        (
            perceptron,
            {"method": "hmc", "augment": abs},
            "inapplicable_option",
            {"option": "augment"},
        ),
        (perceptron, {"method": "dropout"}, "unsuitable_network", {"saying": "nn.Dropout"}),
        (rectified, {"method": "laplace"}, "unsuitable_network", {"saying": "nn.Linear"}),
        (normalised, {"method": BOUND}, "unsuitable_network", {"buffer": "1.running_mean"}),
        (Ensemble(perceptron, 1), {"method": BOUND}, "inapplicable_option", {"option": "model"}),
        (perceptron, {"method": BOUND, "task": "gaussian"}, "bad_option", {"option": "task"}),
        (perceptron, {"method": TANDEM, "task": "gaussian"}, "bad_option", {"option": "task"}),
        (perceptron, {"method": "swag", "epochs": 1}, "run_too_short", {"method": "swag"}),
        (
            perceptron,
            {"method": "sgld", "optimizer": SGD},
            "inapplicable_option",
            {"option": "optimizer"},
        ),
        (
            perceptron,
            {"method": "dca", "compile": True},
            "inapplicable_option",
            {"option": "compile"},
        ),
        (perceptron, {"method": "vi", "optimizer": SGD}, "weight_decay_with_prior", {}),
        (
            perceptron,
            {"method": "vi", "task": "regression"},
            "prior_without_likelihood",
            {"saying": "task='gaussian'"},
        ),
    ],
)
def test_refusals(factory, options, code, facts):
    with refused(code, **facts):
        train(factory, DATA, **options)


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
