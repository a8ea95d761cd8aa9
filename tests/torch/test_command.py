import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pacdiag
from tests.torch.test_datasets import write_cifar
from tests.torch.toys import problem

INPUTS, LABELS = (part.numpy() for part in problem(400))


@pytest.fixture(autouse=True)
def own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = np.array(["cat", "dog", "emu"])[LABELS]
    np.savez(
        "own.npz",
        X_train=INPUTS[:300],
        y_train=names[:300],
        X_test=INPUTS[300:],
        y_test=names[300:],
    )
    Path("own_nets.py").write_text("import torch\ndef make(): return torch.nn.Linear(6, 3)\n")


@pytest.mark.parametrize("model", ["mlp", "own_nets:make", "own_nets.py:make"])
def test_own_data_and_model(model, command):
    flags = f"train --dataset own.npz --model {model} --out run --members 2 --lr 0.1 --json".split()
    done = command(*flags, "--validation-size", 50, "--method", "second-order")
    report = json.loads(done.out)
    assert (report["names"], report["n_examples"]) == (["0", "1"], 100)
    assert report["accuracy"] > 0.7  # chance is a third
    assert pacdiag.diagnose(pacdiag.load("run/test.npz")).to_dict()["regime"] == report["regime"]
    history = json.loads(Path("run/history.json").read_text())
    assert (history["format_version"], history["epochs"][-1]["epoch"]) == (1, 10)
    assert history["epochs"][-1]["jensen_gap"] > 0

    stored = Path("run/test.npz").read_bytes()
    again = command(*flags)
    assert (again.status, Path("run/test.npz").read_bytes()) == (2, stored)
    assert "--overwrite" in again.err
    assert command(*flags, "--overwrite").status == 0
    assert Path("run/test.npz").read_bytes() != stored


@pytest.mark.parametrize("model", ["lenet5", "resnet20"])
def test_built_in_data_and_model(model, command, tmp_path):
    write_cifar(tmp_path, "cifar10")
    flags = "--dataset cifar10 --data . --members 2 --epochs 1 --train-size 6 --schedule steps"
    done = command("train", "--model", model, "--out", "run", *flags.split())
    assert done.out.startswith("Ensemble of 2 members, 4 examples, 10 classes")


def test_regression_without_a_split(command):
    np.savez("all.npz", x=INPUTS, y=INPUTS[:, 0])
    done = command("train", "--dataset", "all.npz", "--model", "mlp", "--out", "run", "--quiet")
    assert "80 examples\nLosses are squared error" in done.out
    assert "Held out a random fifth" in done.err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--dataset mnist", 2, "must be one of"),
        ("--dataset absent.npz", 2, "absent.npz"),
        ("--model vit", 2, "module:factory"),
        ("--model own_nets:absent", 2, "nothing named 'absent'"),
        ("--model lenet5", 2, "takes images"),
        ("--train-size 301", 2, "more than the 300"),
        ("--option tight=false", 2, "ensemble takes NAME=VALUE for none"),
        ("--out own.npz", 2, "cannot be used as a folder"),
        ("--optimizer sgd --lr 1e38", 1, "at step"),
    ],
)
def test_failures_are_one_line(flags, status, message, command):
    done = command(*f"train --dataset own.npz --model mlp --out run --quiet {flags}".split())
    assert (done.status, done.out) == (status, "")
    assert message in done.err.splitlines()[-1]


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['torch'] = None; from pacdiag.cli import main; sys.exit(main())"
    )
    flags = ["train", "--dataset", "own.npz", "--model", "mlp", "--out", "run"]
    done = subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[torch]"' in done.stderr
