"""A new method is one file and one entry in the register."""

from functools import partial

import numpy as np
import pytest
import torch

from pacdiag._training_methods import TRAINING_METHODS
from pacdiag.torch import (
    load_run,
    methods,
    models,
)
from pacdiag.torch.engine.modules import flat
from tests.torch.toys import (
    assert_same_weights,
    perceptron,
    problem,
    train,
)

FILE = """
from dataclasses import dataclass

from pacdiag.torch.engine.method import Method, Stepper
from pacdiag.torch.engine.modules import flat, with_weights


class _Stepper(Stepper):
    def finish(self):
        factors = [self.method.factor**m for m in range(self.plan.members)]
        return [with_weights(self.ensemble[0], f * flat(self.ensemble[0])) for f in factors]


@dataclass(frozen=True, kw_only=True)
class Shrunk(Method):
    name = "shrunk"
    _stepper = _Stepper

    factor: float = 0.5

    def _networks(self, members):
        return 1
"""


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    (tmp_path / "shrunk.py").write_text(FILE)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setitem(TRAINING_METHODS, "shrunk", "shrunk:Shrunk")
    monkeypatch.chdir(tmp_path)


def test_fit_takes_it():
    run = train(perceptron, problem(), method="shrunk", out="run")
    assert torch.equal(flat(run.members[2]), flat(run.members[0]) / 4)
    assert_same_weights(load_run("run", perceptron), run)


def test_the_command_lists_it_and_sets_its_options(command):
    assert "shrunk" in command("train", "--help").out
    inputs, labels = problem()
    np.savez("own.npz", x=inputs, y=labels)
    flags = "--dataset own.npz --model mlp --out run --method shrunk --option factor=0.25"
    assert command("train", *flags.split()).status == 0
    members = load_run("run", partial(models.mlp, (6,), 3)).members
    assert torch.equal(flat(members[1]), flat(members[0]) / 4)
