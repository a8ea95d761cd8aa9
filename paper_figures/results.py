"""The stored results: one JSON file a figure, with a line a run."""

import json
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

import pacdiag

FORMAT_VERSION = 1
BUDGETS = ("quick", "cpu", "paper")
STORED = Path(__file__).parent / "results"
Run = dict[str, Any]


class Job(NamedTuple):
    """A run to make. ``work`` gets a folder for checkpoints, and returns JSON data.

    ``settings`` are stored with the run, and a stored run with other settings is made again.
    """

    key: str
    seed: int
    data: str
    work: Callable[[Path], Run]
    settings: Mapping[str, Any] = MappingProxyType({})


def rounded(values: Any, digits: int = 4) -> Any:
    """Return a number, or nested lists of them, that is short in JSON."""
    return np.asarray(values, float).round(digits).tolist()


def plain_diagnostics(diagnostics: dict[str, float]) -> dict[str, float | None]:
    def short(value: float) -> float | None:
        return float(f"{value:.5g}") if np.isfinite(value) else None

    return {k: v if isinstance(v, bool) else short(v) for k, v in diagnostics.items()}


def read(path: Path) -> list[Run]:
    if not path.exists():
        return []
    try:
        stored = json.loads(path.read_text("utf-8"))
        version, runs = stored["format_version"], list(stored["runs"])
    except (ValueError, KeyError, TypeError) as error:
        raise pacdiag.InputError(f"{path}: is damaged, or holds no results ({error}).") from None
    if version != FORMAT_VERSION:
        raise pacdiag.InputError(f"{path}: has format version {version}, not {FORMAT_VERSION}.")
    return runs


def of_one_budget(runs: list[Run]) -> list[Run]:
    """Budgets differ in their data and networks, so keep that with most runs, or the largest."""
    groups = ([run for run in runs if run["budget"] == budget] for budget in reversed(BUDGETS))
    return max(groups, key=len)


def checkpoints(budget: str, folder: Path) -> Path | None:
    """For small networks, only the paper's budget has epochs that are worth a checkpoint each."""
    return folder if budget == "paper" else None


def complete(path: Path, jobs: Iterable[Job], budget: str, work: Path, note: str) -> None:
    """Make the runs that the file lacks at this budget, and store each as soon as it ends."""
    for job in jobs:
        wanted = {"key": job.key, "budget": budget, **job.settings}
        if any(wanted.items() <= run.items() for run in read(path)):
            continue
        print(f"{job.key}, at the {budget} budget", file=sys.stderr, flush=True)
        start = time.perf_counter()
        found = job.work(work / budget / job.key)
        run = {
            "key": job.key,
            "seed": job.seed,
            "budget": budget,
            "data": f"{job.data} ({note})" if note else job.data,
            "hardware": _hardware(),
            "seconds": round(time.perf_counter() - start, 1),
            **job.settings,
            **found,
        }
        others = [old for old in read(path) if (old["key"], old["budget"]) != (job.key, budget)]
        lines = ",\n".join(json.dumps(each, allow_nan=False) for each in [*others, run])
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(
            f'{{"format_version": {FORMAT_VERSION}, "runs": [\n{lines}\n]}}\n', "utf-8"
        )
        partial.replace(path)


def _hardware() -> str:
    import torch

    if torch.cuda.is_available():
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    if torch.backends.mps.is_available():
        return f"Apple GPU, torch {torch.__version__}"
    return (
        f"{platform.machine()} CPU, {torch.get_num_threads()} thread(s), torch {torch.__version__}"
    )
