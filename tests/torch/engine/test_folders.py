from functools import partial

import pytest
import safetensors.torch
import torch
from torch.optim.lr_scheduler import LambdaLR

from pacdiag.torch import UnfinishedRun
from pacdiag.torch.engine import checkpoints
from tests.helpers import refused
from tests.torch.toys import (
    SAMPLES,
    assert_same_weights,
    full_disk,
    interrupted,
    perceptron,
    problem,
    train,
)

run = partial(train, perceptron, problem())


def test_a_folder_takes_one_run_at_a_time_and_is_free_after_a_failure(tmp_path):
    def second_run(*_):
        run(out=tmp_path, overwrite=True)

    def schedule(optimizer, _):
        optimizer.register_step_post_hook(second_run)

    with refused("folder_in_use", file=str(tmp_path)):
        run(out=tmp_path, schedule=schedule)
    assert run(out=tmp_path).finished


def test_a_full_disk_is_noticed_before_the_first_step_unless_the_run_is_only_read(tmp_path):
    finished, steps = run(out=tmp_path), []

    def schedule(optimizer, _):
        optimizer.register_step_post_hook(lambda *_: steps.append(1))

    with refused("unwritable_folder", file=str(tmp_path / "new")), full_disk():
        run(out=tmp_path / "new", schedule=schedule)
    with full_disk():
        again = run(out=tmp_path)
    assert (steps, again.history) == ([], finished.history)


def test_overwrite_replaces_a_damaged_checkpoint_but_not_a_strangers(tmp_path):
    path = tmp_path / checkpoints.NAME
    for data in safetensors.torch.save({"weight": torch.ones(2)}), b"notes":
        path.write_bytes(data)
        with refused("foreign_file", file=str(path)):
            run(out=tmp_path, overwrite=True)
        assert path.read_bytes() == data
    stored = [sample.read_bytes() for sample in SAMPLES.glob("checkpoint-*")]
    for data in *stored, stored[0][:100], b"":
        path.write_bytes(data)
        assert run(out=tmp_path, overwrite=True, epochs=1).finished


def test_only_the_runs_own_partial_files_are_cleared(tmp_path):
    ours = [f".{32 * 'a'}.partial", f".{checkpoints.NAME}.{32 * 'a'}.partial"]
    others = [".download.partial", f".page.html.{32 * 'a'}.partial"]
    for name in ours + others:
        (tmp_path / name).touch()
    run(out=tmp_path)
    assert sorted(path.name for path in tmp_path.glob(".*.partial")) == others


@pytest.mark.filterwarnings("ignore:The time limit has passed")
def test_overwrite_with_a_time_limit_continues_only_what_it_began(tmp_path, monkeypatch):
    interrupted(monkeypatch, 12, partial(run, out=tmp_path))
    limited = partial(run, out=tmp_path, overwrite=True, time_limit=1e-9)

    def epochs_after(**options):
        with pytest.warns(UnfinishedRun):
            return len(limited(**options).history)

    assert [epochs_after(), epochs_after(seed=1), epochs_after(), epochs_after()] == [1, 1, 1, 2]
    assert_same_weights(limited(), run())
    assert epochs_after(schedule="ramp") == 1
    with refused("another_run", saying="Delete"):
        limited(schedule=lambda optimizer, _: LambdaLR(optimizer, lambda step: 1 / (1 + step)))


def test_overwrite_without_a_time_limit_always_starts_again(tmp_path, monkeypatch):
    for steps in 12, 7:
        interrupted(monkeypatch, steps, partial(run, out=tmp_path, overwrite=True))
    assert len(checkpoints.parse(checkpoints.contents(tmp_path), tmp_path)["history"]) == 1
