"""Time the scoring pass and `diagnose` beside the SciPy lines that give the pass's quantities.

    python benchmarks/scoring_pass.py

The first shape needs about 10 GB, nearly all of it for the SciPy lines. The exit status is 1 if a
target is missed. The pass's speed-up is judged on the compiled kernels, if numba is installed.
"""

import argparse
import importlib.util
import os
import platform
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import log_softmax

import pacdiag
from pacdiag.numerics.tiling import thread_count

SHAPES = [(10, 50_000, 1_000), (50, 10_000, 100), (10, 1_000_000, 10)]
#: The most that `diagnose` may take on each path, in multiples of the SciPy lines.
MOST_FOR_DIAGNOSE = {"NumPy": 1.5, "compiled": 1.0}
LEAST_SPEED_UP = 3.5
MOST_EXTRA_MB = 300

_T = TypeVar("_T")


def scipy_lines(logits: NDArray[Any], labels: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """What a careful user would write. It stays in float32, which is to its advantage."""
    log_probs = log_softmax(logits, axis=-1)
    probs = np.exp(log_probs)
    mixture = probs.mean(axis=0)
    return {
        "log_likelihoods": log_probs[:, np.arange(len(labels)), labels],
        "predicted": probs.argmax(axis=-1),
        "confidence": probs.max(axis=-1),
        "entropy": -(probs * log_probs).sum(axis=-1),
        "mixture_predicted": mixture.argmax(axis=-1),
        "mixture_confidence": mixture.max(axis=-1),
        "mixture_entropy": -(mixture * np.log(mixture)).sum(axis=-1),
    }


def read_once(logits: NDArray[Any]) -> None:
    """The floor: bring every value from memory, on as many threads as the pass uses."""
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(np.max, np.array_split(logits.ravel(), thread_count())))


def make_block(members: int, examples: int, classes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=examples)
    logits = rng.standard_normal((members, examples, classes), dtype=np.float32)
    logits *= 2
    logits[:, np.arange(examples), labels] += 5
    return logits, labels


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def on_path(setting: str, function: Callable[..., _T], *block: NDArray[Any]) -> _T:
    os.environ["PACDIAG_COMPILED"] = setting
    return function(*block)


def checked_extra_megabytes(logits: NDArray[Any], labels: NDArray[Any]) -> float:
    """Return the pass's peak allocation beyond its table, after checking the table."""
    tracemalloc.start()
    scores = pacdiag.score(logits, labels)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    for name, expected in scipy_lines(logits, labels).items():
        # float32 rounding can turn a near tie the other way in the SciPy lines.
        agreeing = np.isclose(getattr(scores, name), expected, rtol=1e-4, atol=1e-5).mean()
        if agreeing < (0.9999 if "predicted" in name else 1):
            sys.exit(f"The two computations disagree on {name}.")
    return (peak - kept) / 1e6


def median_seconds(
    jobs: dict[str, Callable[[], object]],
    repeats: int,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Taking the jobs in turn spreads any drift in the machine's speed over all of them."""
    rounds = [{name: seconds(job, clock) for name, job in jobs.items()} for _ in range(repeats)]
    return {name: statistics.median(times[name] for times in rounds) for name in jobs}


def main() -> int:
    parser = argparse.ArgumentParser(description="Time the scoring pass beside plain SciPy.")
    parser.add_argument("--repeats", type=int, default=5, help="the median of these is shown")
    parser.add_argument("--shrink", type=int, default=1, help="divide the examples by this")
    args = parser.parse_args()

    paths = {"NumPy": "0"}
    if importlib.util.find_spec("numba"):
        paths["compiled"] = "1"
        for _, _, classes in SHAPES:  # compile, or load from the cache, before any timing
            on_path("1", pacdiag.diagnose, *make_block(2, 1_000, classes))
    *_, judged = paths

    headings = ["members x examples x classes", "one read", "SciPy lines"]
    headings += [f"`score`, {path} (speed-up)" for path in paths]
    headings += [f"`diagnose`, {path} (x SciPy)" for path in paths]
    headings += ["extra memory"]
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, SciPy {scipy.__version__}\n\n"
        f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|"
    )
    missed = False
    for members, examples, classes in SHAPES:
        shape = (members, examples // args.shrink, classes)
        block = make_block(*shape)
        extra = max(on_path(setting, checked_extra_megabytes, *block) for setting in paths.values())
        jobs: dict[str, Callable[[], object]] = {
            "read": partial(read_once, block[0]),
            "scipy": partial(scipy_lines, *block),
        }
        for path, setting in paths.items():
            jobs[f"score {path}"] = partial(on_path, setting, pacdiag.score, *block)
            jobs[f"diagnose {path}"] = partial(on_path, setting, pacdiag.diagnose, *block)
        times = median_seconds(jobs, args.repeats)
        theirs = times["scipy"]
        passes = {path: times[f"score {path}"] for path in paths}
        wholes = {path: times[f"diagnose {path}"] for path in paths}
        missed |= theirs / passes[judged] < LEAST_SPEED_UP
        missed |= any(wholes[path] / theirs > MOST_FOR_DIAGNOSE[path] for path in paths)
        missed |= extra > MOST_EXTRA_MB
        cells = [" x ".join(f"{size:,}" for size in shape)]
        cells += [f"{times['read']:.3f} s", f"{theirs:.2f} s"]
        cells += [f"{ours:.2f} s ({theirs / ours:.1f})" for ours in passes.values()]
        cells += [f"{ours:.2f} s ({ours / theirs:.2f})" for ours in wholes.values()]
        cells += [f"{extra:.0f} MB"]
        print(f"| {' | '.join(cells)} |", flush=True)
    limits = " and ".join(f"{MOST_FOR_DIAGNOSE[path]:g} ({path})" for path in paths)
    print(
        f"\nTargets (a speed-up of {LEAST_SPEED_UP} ({judged}), `diagnose` at most {limits}, "
        f"{MOST_EXTRA_MB} MB): {'missed' if missed else 'met'}"
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
