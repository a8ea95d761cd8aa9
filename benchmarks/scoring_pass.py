"""Time the scoring pass beside the SciPy lines that give the same quantities.

    python benchmarks/scoring_pass.py

The first shape needs about 10 GB, nearly all of it for the SciPy lines. The exit status is 1 if a
target is missed.
"""

import argparse
import os
import platform
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import log_softmax

import pacdiag

SHAPES = [(10, 50_000, 1_000), (50, 10_000, 100), (10, 1_000_000, 10)]
LEAST_SPEED_UP = 3.5
MOST_EXTRA_MB = 300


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


def make_block(members: int, examples: int, classes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=examples)
    logits = rng.standard_normal((members, examples, classes), dtype=np.float32)
    logits *= 2
    logits[:, np.arange(examples), labels] += 5
    return logits, labels


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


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


def main() -> int:
    parser = argparse.ArgumentParser(description="Time the scoring pass beside plain SciPy.")
    parser.add_argument("--repeats", type=int, default=5, help="the median of these is shown")
    parser.add_argument("--shrink", type=int, default=1, help="divide the examples by this")
    args = parser.parse_args()

    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, SciPy {scipy.__version__}\n\n"
        "| members x examples x classes | SciPy lines | `score` | speed-up | extra memory "
        "| `diagnose` |\n|---|---|---|---|---|---|"
    )
    missed = False
    for members, examples, classes in SHAPES:
        shape = (members, examples // args.shrink, classes)
        block = make_block(*shape)
        extra = checked_extra_megabytes(*block)
        # Alternating the two spreads any drift in the machine's speed over both.
        pairs = [
            (seconds(partial(scipy_lines, *block)), seconds(partial(pacdiag.score, *block)))
            for _ in range(args.repeats)
        ]
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        whole = seconds(partial(pacdiag.diagnose, *block))
        missed |= theirs / ours < LEAST_SPEED_UP or extra > MOST_EXTRA_MB
        print(
            f"| {' x '.join(f'{size:,}' for size in shape)} | {theirs:.2f} s | {ours:.2f} s "
            f"| {theirs / ours:.1f} | {extra:.0f} MB | {whole:.1f} s |",
            flush=True,
        )
    print(
        f"\nTargets ({LEAST_SPEED_UP} times, {MOST_EXTRA_MB} MB): {'missed' if missed else 'met'}"
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
