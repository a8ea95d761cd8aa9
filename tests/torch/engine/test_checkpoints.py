import itertools
import math
import signal
import subprocess
import sys
from functools import partial

import pytest
import torch

from pacdiag._versions import StoredFormat
from pacdiag.torch import (
    Ensemble,
    TrainingDiverged,
    load_run,
)
from pacdiag.torch.engine import checkpoints
from tests.helpers import refused
from tests.torch import toys
from tests.torch.toys import (
    SGD,
    assert_same_weights,
    interrupted,
    normalised,
    perceptron,
    problem,
    stateful,
    train,
)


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
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    assert_same_weights(stateful(out=tmp_path), stateful())
    assert list(tmp_path.glob(".*.partial")) == []


def test_a_finished_run_is_never_overwritten_unasked(tmp_path):
    first, path = stateful(out=tmp_path), tmp_path / checkpoints.NAME
    stored = path.read_bytes()
    assert stateful(out=tmp_path).history == first.history
    for setting, value in (
        ("seed", 1),
        ("epochs", 4),
        ("method", "second-order"),
        ("optimizer", SGD),
    ):
        with refused("another_run", setting=setting, saying="overwrite=True"):
            stateful(out=tmp_path, **{setting: value})
    with refused("another_run", setting="data checksum"):
        train(normalised, problem(seed=1), out=tmp_path, augment=abs)
    with refused("another_run", setting="layers"):
        train(perceptron, problem(), out=tmp_path, augment=abs)
    with refused("another_architecture", file=str(tmp_path)):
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
    with refused("newer_format", version=99):
        stateful(out=tmp_path)
    path = tmp_path / checkpoints.NAME
    whole = path.read_bytes()
    torch.save({}, path)
    for data in b"", whole[:100], whole[:-1], path.read_bytes():
        path.write_bytes(data)
        with refused("damaged_file", file=str(path)):
            stateful(out=tmp_path)


def test_a_log_is_stored_as_a_list_and_each_item_is_encoded_once(tmp_path):
    def stored(rows):
        return checkpoints.serialised({"rows": rows})

    rows = [{"loss": math.inf, 3: (1, "é")}, [None, True]]
    log = checkpoints.Log(rows[:1])
    stored(log)
    log.append(rows[1])
    assert stored(log) == stored(rows)
    log[0] = "never read again"
    assert checkpoints.parse(stored(log), tmp_path) == {"rows": rows}


def test_state_that_is_no_plain_data_is_refused():
    with refused("unstorable_state", field="run/method/0"):
        checkpoints.serialised({"method": [print]})


def test_a_subclass_of_ensemble_gets_its_own_tensors_back(tmp_path):
    class Marked(Ensemble):
        def __init__(self, mark):
            super().__init__(perceptron, 3)
            self.register_buffer("mark", torch.tensor(mark))

    train(Marked(1.0), problem(), out=tmp_path)
    assert train(Marked(2.0), problem(), out=tmp_path).members.mark == 1
