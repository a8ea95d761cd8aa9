import itertools
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from tqdm import tqdm

from pacdiag._versions import StoredFormat
from pacdiag.torch import Ensemble, TrainingDiverged, load_run
from pacdiag.torch.engine import checkpoints
from tests.helpers import refused
from tests.torch import toys
from tests.torch.toys import (
    SGD,
    assert_same_weights,
    normalised,
    perceptron,
    problem,
    stateful,
    train,
)

SAMPLES = Path(__file__).parent.parent / "samples"


def interrupted(monkeypatch, steps, work):
    """Stop just after one more than this many steps, when the progress bar moves."""
    count = itertools.count()

    def failing(bar):
        if next(count) == steps:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tqdm, "update", failing)
        with pytest.raises(KeyboardInterrupt):
            work()


def images():
    return torch.nn.Sequential(torch.nn.Conv2d(3, 3, 2), torch.nn.Flatten())


RUNS = {
    "stateful": stateful,
    "second order": partial(stateful, method="second-order"),
    "channels last": partial(train, images, (torch.rand(101, 3, 2, 2), problem()[1])),
    "loader and plateau": partial(
        train,
        perceptron,
        torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*problem()), 25, shuffle=True),
        validation=problem(seed=1),
        schedule=lambda o, _: torch.optim.lr_scheduler.ReduceLROnPlateau(o, "max", patience=0),
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_interrupted_again_and_again_ends_as_an_unbroken_one(name, tmp_path, monkeypatch):
    for steps in 2, 5, 8:
        interrupted(monkeypatch, steps, partial(RUNS[name], out=tmp_path))
    resumed, unbroken = RUNS[name](out=tmp_path), RUNS[name]()
    assert_same_weights(resumed, unbroken)
    assert [e.train_loss for e in resumed.history] == [e.train_loss for e in unbroken.history]


def test_a_process_killed_while_it_saves(tmp_path):
    done = subprocess.run([sys.executable, toys.__file__, "killed", tmp_path])
    assert done.returncode == -signal.SIGKILL
    assert len(load_run(tmp_path, partial(normalised, 0.3)).history) == 1
    assert_same_weights(stateful(out=tmp_path), stateful())


def test_a_finished_run_is_never_overwritten_unasked(tmp_path):
    first, path = stateful(out=tmp_path), tmp_path / checkpoints.NAME
    stored = path.read_bytes()
    assert stateful(out=tmp_path).history == first.history
    for change in {"seed": 1}, {"epochs": 4}, {"method": "second-order"}, {"optimizer": SGD}:
        with refused("holds another run.*overwrite=True"):
            stateful(out=tmp_path, **change)
    with refused("data checksum"):
        train(normalised, problem(seed=1), out=tmp_path, augment=abs)
    with refused("layers is"):
        train(perceptron, problem(), out=tmp_path, augment=abs)
    with refused("another architecture"):
        load_run(tmp_path, perceptron)
    assert path.read_bytes() == stored
    assert_same_weights(stateful(out=tmp_path, seed=1, overwrite=True), stateful(seed=1))


@pytest.mark.parametrize("method", ["ensemble", "second-order"])
def test_nan_names_the_member_and_step_and_keeps_the_last_good_checkpoint(method, tmp_path):
    ensemble, calls = Ensemble(perceptron, 3), itertools.count(1)

    def schedule(optimizer, _):
        def poison(*_):
            if next(calls) == 7:
                ensemble[1][0].weight.data.fill_(torch.nan)

        optimizer.register_step_post_hook(poison)

    with pytest.raises(TrainingDiverged, match=r"Member 1's loss is nan at step 8, .* epoch 1\."):
        train(ensemble, problem(), method=method, schedule=schedule, out=tmp_path)
    expected = train(perceptron, problem(), method=method, epochs=1)
    assert_same_weights(load_run(tmp_path, perceptron), expected)


def test_damaged_pickled_and_newer_checkpoints_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "FORMAT", StoredFormat("checkpoint", (dict,) * 98))
    stateful(out=tmp_path)
    monkeypatch.undo()
    with refused("Upgrade pacdiag"):
        stateful(out=tmp_path)
    path = tmp_path / checkpoints.NAME
    whole = path.read_bytes()
    torch.save({}, path)
    for data in b"", whole[:100], whole[:-1], path.read_bytes():
        path.write_bytes(data)
        with refused("damaged"):
            stateful(out=tmp_path)


def test_a_stored_run_of_format_1_opens_and_resumes(tmp_path):
    (tmp_path / checkpoints.NAME).write_bytes((SAMPLES / "checkpoint-1.safetensors").read_bytes())
    (first,) = load_run(tmp_path, perceptron).history
    resumed = train(perceptron, problem(), out=tmp_path)
    assert resumed.history[0] == first
    assert_same_weights(resumed, train(perceptron, problem()), 1e-4)


def test_two_processes_train_as_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    subprocess.run(
        [*torchrun, *address, toys.__file__, "distributed", tmp_path],
        env={**os.environ, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        check=True,
        timeout=200,
    )
    for method, size in ("ensemble", 20), ("second-order", 15):
        alone = train(perceptron, problem(103), method=method, batch_size=size, optimizer=SGD)
        together = load_run(tmp_path / method, perceptron)
        assert_same_weights(together, alone, 1e-5)
        assert together.history[-1].train_loss == pytest.approx(alone.history[-1].train_loss, 1e-5)
