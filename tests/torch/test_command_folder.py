"""What ``pacdiag train`` may and may not do to the files in its folder."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from pacdiag.cli import train_run
from tests.torch.toys import SAMPLES, full_disk, problem

FLAGS = "train --dataset own.npz --model own_net.py:make --out run --epochs 3 --members 2"
INPUTS, LABELS = (part.numpy() for part in problem(100))  # one step is an epoch
PREDICTIONS = {"logits": np.zeros((2, 3, 2)), "labels": [0, 1, 0], "member_names": ["a", "b"]}


@pytest.fixture
def train(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    np.savez("own.npz", x=INPUTS, y=LABELS)
    Path("own_net.py").write_text("import torch\ndef make(): return torch.nn.Linear(6, 3)\n")
    Path("run").mkdir()
    return lambda more="": command(*FLAGS.split(), *more.split())


def files():
    return {path.name: path.read_bytes() for path in Path("run").glob("[!.]*")}


def epochs_trained(done):
    return [line.split()[1][0] for line in done.err.splitlines() if line.startswith("epoch")]


@pytest.mark.parametrize("more", ["", "--overwrite"])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("test.npz", lambda path: shutil.copy("own.npz", path)),
        ("test.npz", lambda path: np.savez(path, **PREDICTIONS)),
        ("history.json", lambda path: path.write_text(json.dumps({"epochs": [0.5]}))),
        ("checkpoint.safetensors", lambda path: path.write_bytes(b"weights")),
    ],
)
def test_a_strangers_file_is_never_replaced(name, write, more, train):
    write(Path("run", name))
    before, done = files(), train(more)
    assert (done.status, files()) == (2, before)
    assert name in done.err
    assert "--overwrite" not in done.err


def test_a_data_set_is_safe_beside_the_rest_of_a_run(train):
    train()
    shutil.copy("own.npz", "run/test.npz")
    before = files()
    assert (train("--dataset run/test.npz --overwrite").status, files()) == (2, before)


def test_the_files_of_format_1_are_known_as_a_run(train):
    shutil.copy(SAMPLES / "history-1.json", "run/history.json")
    shutil.copy(SAMPLES / "checkpoint-1.safetensors", "run/checkpoint.safetensors")
    np.savez("run/test.npz", **PREDICTIONS)
    assert "finished run" in train().err
    assert train("--overwrite").status == 0


def test_the_old_run_stays_whole_until_the_new_one_has_a_checkpoint(train):
    train()
    before = files()
    for fault in "--lr 0", "--members 0", "--method hmc --epochs 1 --members 99", "--seed -1":
        assert (train(f"--overwrite {fault}").status, files()) == (2, before)
    with full_disk(room=100):  # enough for the trial, and not for a checkpoint
        done = train("--overwrite")
    assert (done.status, files()) == (2, before)
    assert "checkpoint.safetensors: cannot be written" in done.err


def test_an_unwritable_folder_is_refused_before_the_data_is_read(train):
    with full_disk():
        done = train("--dataset absent.npz")
    assert done.status == 2
    assert "run: cannot be written" in done.err


def test_the_folder_is_held_until_the_predictions_are_written(train, monkeypatch):
    predict, second = train_run.predict, []

    def predict_after_a_second_command(*args, **options):
        second.append(train("--overwrite"))
        return predict(*args, **options)

    monkeypatch.setattr(train_run, "predict", predict_after_a_second_command)
    assert train().status == 0
    assert second[0].status == 2
    assert "another run is using" in second[0].err


@pytest.mark.filterwarnings("ignore:The time limit has passed")
def test_an_interrupted_overwrite_continues_unless_something_has_changed(train):
    unbroken, one_epoch = train("--seed 1"), "--overwrite --time-limit 0.000001"
    assert epochs_trained(train(one_epoch)) == ["1"]
    assert list(files()) == ["checkpoint.safetensors"]
    assert epochs_trained(train(one_epoch)) == ["2"]
    assert epochs_trained(train(f"{one_epoch} --schedule steps")) == ["1"]
    assert epochs_trained(train(f"{one_epoch} --seed 1")) == ["1"]
    with Path("own_net.py").open("a") as source:
        source.write("# edited\n")
    assert epochs_trained(train(f"{one_epoch} --seed 1")) == ["1"]

    rest = train("--overwrite --seed 1")
    assert (epochs_trained(rest), rest.out) == (["2", "3"], unbroken.out)
    Path("run/test.npz").unlink()  # as if it had been killed while it predicted
    rest = train("--overwrite --seed 1")
    assert (epochs_trained(rest), rest.out) == ([], unbroken.out)
    assert epochs_trained(train("--overwrite --seed 1")) == ["1", "2", "3"]
