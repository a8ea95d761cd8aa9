import json

import pytest

from paper_figures import NAMES, regime, results
from paper_figures.__main__ import main
from tests.helpers import need_training


@pytest.mark.parametrize("name", NAMES)
def test_each_figure_is_drawn_from_runs_that_say_how_they_were_made(name, tmp_path):
    assert main([name, "--out", str(tmp_path)]) == 0
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    for run in results.read(results.STORED / f"{name}.json"):
        assert {"seed", "budget", "data", "hardware", "seconds"} <= run.keys()
        assert run["budget"] != "quick"


def test_the_regime_figure_never_pools_budgets():
    stored = results.read(results.STORED / "regime.json")
    first = {**stored[0], "budget": "paper"}
    case = first["key"].rpartition("-")[0]
    others = [run for run in stored if not run["key"].startswith(case)]
    assert regime.choose([*stored, first]) == [*others, first]


def test_training_resumes_run_by_run(tmp_path):
    pytest.importorskip("torch")
    path, made = tmp_path / "figure.json", []

    def work(folder):
        made.append(folder.name)
        if made == ["a", "b"]:
            raise KeyboardInterrupt
        return {"value": len(made)}

    jobs = [results.Job(key, 0, "toy", work) for key in "ab"]
    with pytest.raises(KeyboardInterrupt):
        results.complete(path, jobs, "cpu", tmp_path, "")
    results.complete(path, jobs, "cpu", tmp_path, "")
    results.complete(path, jobs[:1], "quick", tmp_path, "")
    assert made == ["a", "b", "b", "a"]
    assert [run["value"] for run in results.of_one_budget(results.read(path))] == [1, 3]


def test_a_run_whose_settings_changed_is_made_again_and_replaces_the_old_one(tmp_path):
    pytest.importorskip("torch")
    path, made = tmp_path / "figure.json", []

    def work(folder):
        made.append(folder.name)
        return {}

    for epochs in 3, 3, 25:
        job = results.Job("a", 0, "toy", work, {"epochs": epochs})
        results.complete(path, [job], "cpu", tmp_path, "")
    assert made == ["a", "a"]
    assert [run["epochs"] for run in results.read(path)] == [25]


@pytest.mark.parametrize("name", [name for name in NAMES if name != "regime"])
@pytest.mark.filterwarnings("ignore:HMC has not converged")
def test_the_quick_budget(name, tmp_path):
    need_training()
    assert main([name, "--train", "--out", str(tmp_path)]) == 0
    runs = json.loads((tmp_path / f"{name}.json").read_text())["runs"]
    assert {run["budget"] for run in runs} == {"quick"}
