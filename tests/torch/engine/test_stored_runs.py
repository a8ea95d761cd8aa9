"""Checkpoints of format 1 open and resume, whatever later releases add."""

import dataclasses
from functools import partial

import pytest
import torch
from torch import nn

import pacdiag
from pacdiag.torch import (
    Epoch,
    load_run,
    methods,
    runs,
)
from pacdiag.torch.engine import checkpoints, loop, resuming
from pacdiag.torch.methods.deep_ensemble import DeepEnsemble
from tests.helpers import refused
from tests.torch.toys import (
    SAMPLES,
    assert_same_weights,
    interrupted,
    normalised,
    perceptron,
    problem,
    train,
)


def with_field(kind, default):
    """Return a class as a later release might have it, with one more field."""
    fields = [("added", type(default), default)]
    options = {"frozen": True, "kw_only": True, "eq": False, "repr": False}
    return dataclasses.make_dataclass(kind.__name__, fields, bases=(kind,), **options)


@pytest.fixture
def folder(tmp_path):
    """The first of three epochs of ``train(perceptron, problem())``, in format 1."""
    (tmp_path / checkpoints.NAME).write_bytes((SAMPLES / "checkpoint-1.safetensors").read_bytes())
    return tmp_path


@pytest.fixture
def with_new_option(monkeypatch):
    kind = with_field(DeepEnsemble, 0.5)
    monkeypatch.setattr(methods.deep_ensemble, "DeepEnsemble", kind)
    return kind


def test_a_run_opens_and_resumes(folder):
    (first,) = load_run(folder, perceptron).history
    resumed = train(perceptron, problem(), out=folder)
    assert resumed.history[0] == first
    assert_same_weights(resumed, train(perceptron, problem()), 1e-4)


def test_it_does_so_after_epoch_has_gained_a_field(folder, monkeypatch):
    grown = with_field(Epoch, 7)
    monkeypatch.setattr(resuming, "Epoch", grown)
    monkeypatch.setattr(loop, "Epoch", partial(grown, added=8))
    assert [epoch.added for epoch in load_run(folder, perceptron).history] == [7]
    assert_same_weights(
        train(perceptron, problem(), out=folder), train(perceptron, problem()), 1e-4
    )
    assert [epoch.added for epoch in load_run(folder, perceptron).history] == [7, 8, 8]


def test_it_does_so_after_its_method_has_gained_an_option(folder, with_new_option):
    assert len(load_run(folder, perceptron).history) == 1
    resumed = train(perceptron, problem(), method=with_new_option(), out=folder)
    assert_same_weights(resumed, train(perceptron, problem()), 1e-4)
    assert checkpoints.parse(checkpoints.contents(folder), folder)["settings"]["added"] == 0.5


def test_a_new_option_away_from_its_default_makes_it_another_run(folder, with_new_option):
    before = checkpoints.contents(folder)
    with refused("another_run", setting="added", saying=["0.5 there", "0.9 here"]):
        train(perceptron, problem(), method=with_new_option(added=0.9), out=folder)
    assert checkpoints.contents(folder) == before


def test_a_certified_run_opens_after_certificate_has_gained_a_field(tmp_path, monkeypatch):
    sample = SAMPLES / "checkpoint-1-certified.safetensors"
    (tmp_path / checkpoints.NAME).write_bytes(sample.read_bytes())
    stored = checkpoints.parse(sample.read_bytes(), tmp_path)["outcome"]["certificate"]
    monkeypatch.setattr(runs, "Certificate", with_field(pacdiag.Certificate, "new"))
    factory, method = partial(nn.Linear, 6, 3), methods.VI(objective="bound", draws=4)
    opened = load_run(tmp_path, factory)
    resumed = train(factory, problem(), method=method, members=2, epochs=2, out=tmp_path)
    for run in opened, resumed:
        assert run.certificate.to_dict().items() >= {**stored, "added": "new"}.items()


TOKENS = problem(96)[0].view(24, 4, 6), problem(96)[1].view(24, 4)


def as_from_the_first_release(folder):
    state = checkpoints.parse(checkpoints.contents(folder), folder)
    del state["settings"]["ignore_label"], state["settings"]["class_axis"]
    (folder / checkpoints.NAME).write_bytes(checkpoints.serialised(state))


def heads(training):
    torch.manual_seed(0)
    backbone = normalised().requires_grad_(False).train(training)
    return lambda: nn.Sequential(backbone, nn.Linear(3, 3))


@pytest.mark.parametrize(
    ("make_factory", "data", "options", "change"),
    [
        (lambda: perceptron, TOKENS, {"prior_sd": 1}, "prior"),
        (lambda: perceptron, TOKENS, {"method": "sgld"}, "prior"),
        (partial(heads, training=True), problem(24), {}, "backbone"),
        (lambda: perceptron, TOKENS, {}, None),
        (lambda: perceptron, problem(24), {"prior_sd": 1}, None),
        (partial(heads, training=False), problem(24), {}, None),
    ],
)
def test_a_run_continues_only_under_the_objective_that_it_began_with(
    make_factory, data, options, change, tmp_path, monkeypatch
):
    def run(**more):
        return train(make_factory(), data, out=tmp_path, **options, **more)

    interrupted(monkeypatch, 3, run)
    as_from_the_first_release(tmp_path)
    if change:
        with refused("objective_changed", saying=change):
            run()
    finished = run(overwrite=bool(change))
    as_from_the_first_release(tmp_path)
    assert_same_weights(run(), finished)


@pytest.mark.filterwarnings("ignore:HMC has not converged")
def test_hmc_on_tokens_continues_as_it_began(tmp_path):
    """The sample has five of eight epochs. The R-hat is that of the release that made it."""
    sample = SAMPLES / "checkpoint-1-tokens.safetensors"
    (tmp_path / checkpoints.NAME).write_bytes(sample.read_bytes())
    method = methods.HMC(chains=2, most_steps=2, warm_up=0.25)
    run = train(partial(nn.Linear, 6, 3), TOKENS, method=method, members=2, epochs=8, out=tmp_path)
    assert run.diagnostics["r_hat"] == pytest.approx(9.5406, rel=1e-2)
