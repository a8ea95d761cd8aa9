import runpy
import sys
from contextlib import redirect_stdout

import pytest
import torch

from benchmarks import check_machine
from benchmarks.check_machine import Outcome, main, run_logged
from pacdiag.torch import TimeLimit
from paper_figures import results
from tests.torch.test_datasets import write_cifar


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    places = ["--out", tmp_path / "out", "--data", tmp_path, "--checkpoints", tmp_path / "work"]
    return lambda *flags: main([*map(str, places), "--quick", "--only", "lenet5", *flags])


def test_the_quick_form_with_one_data_set(check, tmp_path, capsys, monkeypatch):
    def run_here(arguments, log, _):
        """Spare a new process its import of torch."""
        monkeypatch.setattr(sys, "argv", arguments)
        with log.open("w") as stream, redirect_stdout(stream), pytest.raises(SystemExit) as stop:
            runpy.run_path(check_machine.ROOT / arguments[0], run_name="__main__")
        return Outcome("FAILED" if stop.value.code else "passed", "")

    monkeypatch.setattr(check_machine, "run_logged", run_here)
    write_cifar(tmp_path, "cifar100")
    assert check() == 0
    out = tmp_path / "out"
    summary = (out / "summary.txt").read_text()
    assert capsys.readouterr().out.endswith(summary)
    verdicts = [line.split()[:2] for line in summary.splitlines()[1:4]]
    assert verdicts == [["tests:", "skipped"], ["benchmark:", "passed"], ["figure:", "passed"]]
    assert "| 4 MLPs |" in (out / "benchmark.log").read_text()
    assert len(list(out.rglob("*"))) <= 8
    *stored, made = results.read(out / "regime.json")
    assert stored == results.read(results.STORED / "regime.json")
    assert (made["key"], made["budget"]) == ("cifar100-lenet5-ensemble-0", "quick")

    assert check("--steps", "figure") == 0
    assert "runs made: 0, still missing: 0" in capsys.readouterr().out


def test_what_was_asked_for_and_is_not_there_fails(check):
    assert check("--steps", "figure") == 1  # no data set
    assert check("--need-gpu") == 1
    assert check("--time-limit", "soon") == 2


def test_no_runs_are_made_once_a_test_has_failed(check, tmp_path, monkeypatch):
    write_cifar(tmp_path, "cifar100")
    monkeypatch.setattr(check_machine, "gpu_tests", lambda *_: Outcome("FAILED", "1 failed"))
    assert check("--steps", "tests", "figure") == 1
    assert not (tmp_path / "out/regime.json").exists()


@pytest.mark.parametrize(
    ("last_line", "verdict"), [("3 passed in 1s", "passed"), ("3 skipped in 1s", "FAILED")]
)
def test_gpu_tests_pass_only_if_some_ran(last_line, verdict, monkeypatch):
    def pytest_that_exits_with_0(arguments, *_):
        assert str(check_machine.ROOT / "tests/torch/test_gpu.py") in arguments
        return Outcome("passed", last_line)

    monkeypatch.setattr(check_machine, "run_logged", pytest_that_exits_with_0)
    assert check_machine.gpu_tests(torch.device("cuda"), None, None).verdict == verdict


def test_a_step_fails_by_its_exit_status_or_by_running_out_of_time(tmp_path):
    log = tmp_path / "log"
    failing = "print('x' * 2**21); raise SystemExit('missed')"
    assert run_logged(["-c", failing], log, TimeLimit("1h")) == ("FAILED", "missed")
    assert log.stat().st_size == check_machine.MOST_LOG_BYTES
    endless = "import threading; threading.Event().wait()"
    assert run_logged(["-c", endless], log, TimeLimit(0.1)).verdict == "FAILED"
