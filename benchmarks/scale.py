"""Measure large inputs, how costs grow with the job, and the start of the command.

    python benchmarks/scale.py [--shrink 20] [--folder DIR]

It writes a temporary file of 10 GB, and needs about 4 GB of memory. The exit status is 1 if a
target is missed; with --shrink the targets stay as they are, and mean little.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from growth_jobs import JOBS, Job, Work, posterior_draws, write_csv
from numpy.typing import NDArray
from scoring_pass import make_block, median_seconds, seconds

import pacdiag

ROWS_A_WRITE = 10_000


class Measured(NamedTuple):
    what: str
    value: float
    most: float
    unit: str


def write_block(path: Path, members: int, examples: int, classes: int) -> NDArray[Any]:
    """Save logits like those of `make_block` a piece at a time, and return their labels."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=examples)
    header = {"descr": "<f4", "fortran_order": False, "shape": (members, examples, classes)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(members):
            for part in np.split(labels, range(ROWS_A_WRITE, examples, ROWS_A_WRITE)):
                logits = 2 * rng.standard_normal((len(part), classes), dtype=np.float32)
                logits[np.arange(len(part)), part] += 5
                logits.astype("<f4", copy=False).tofile(file)
    return labels


def memory_mapped(examples: int, folder: Path | None) -> Measured:
    """Pages of the file are not counted: the system drops them when it needs the memory."""
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        path = Path(temporary, "logits.npy")
        labels = write_block(path, 10, examples, 1_000)
        tracemalloc.start()
        took = seconds(lambda: pacdiag.diagnose(np.load(path, mmap_mode="r"), labels))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        size = path.stat().st_size
    what = f"allocated for a memory-mapped {size / 1e9:.3g} GB of 1,000 classes ({took:.1f} s)"
    return Measured(what, peak / 1e9, 1, "GB")


def more_examples(examples: int, repeats: int) -> Measured:
    small, large = make_block(10, examples, 100), make_block(10, 10 * examples, 100)
    pacdiag.diagnose(*small)  # imports and compilation would flatter the ratio
    times = median_seconds(
        {"small": partial(pacdiag.diagnose, *small), "large": partial(pacdiag.diagnose, *large)},
        repeats,
    )
    what = (
        f"10 members, 100 classes: {10 * examples:,} examples ({times['large']:.2f} s) "
        f"against {examples:,} ({times['small']:.2f} s)"
    )
    return Measured(what, times["large"] / times["small"], 11, "times")


def tenfold(job: Job, shrink: int, repeats: int) -> Measured:
    size = max(10, job.size // shrink)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = job.prepare(size, Path(first)), job.prepare(10 * size, Path(second))
        small()  # imports would flatter the ratio
        times = median_seconds({"small": small, "large": large}, repeats)
    what = (
        f"{job.what}: {10 * size:,} ({times['large']:.3f} s) "
        f"against {size:,} ({times['small']:.3f} s)"
    )
    return Measured(what, times["large"] / times["small"], job.most, "times")


def csv_against_pandas(rows: int, digits: int, repeats: int) -> Iterator[Measured]:
    """pandas reads a path on several threads, and our text on one, so both clocks are shown."""
    with tempfile.TemporaryDirectory() as folder:
        path = write_csv(Path(folder, "model.csv"), rows, 10, digits)
        jobs: dict[str, Work] = {
            "ours": partial(pacdiag.load, path),
            "pandas": partial(pd.read_csv, path),
        }
        pacdiag.load(path)
        for name, clock in {"elapsed": time.perf_counter, "processor": time.process_time}.items():
            times = median_seconds(jobs, 5 * repeats, clock)  # they are short, and so noisy
            what = (
                f"`load` of a {path.stat().st_size / 1e6:.0f} MB CSV with {digits} digits "
                f"({times['ours']:.2f} s) against `pandas.read_csv` ({times['pandas']:.2f} s), "
                f"{name} time"
            )
            yield Measured(what, times["ours"] / times["pandas"], 3, "times")


def page_against_diagnosis(draws: int, repeats: int) -> Measured:
    diagnose = partial(pacdiag.diagnose, posterior_draws(draws))
    times = median_seconds({"diagnosis": diagnose, "page": diagnose().to_html}, repeats)
    what = (
        f"the page for {draws:,} posterior draws ({times['page']:.2f} s) "
        f"against their diagnosis ({times['diagnosis']:.2f} s)"
    )
    return Measured(what, times["page"] / times["diagnosis"], 3, "times")


def many_members(members: int) -> Measured:
    took = seconds(partial(pacdiag.diagnose, *make_block(members, 10_000, 10)))
    return Measured(f"{members:,} members, 10,000 examples, 10 classes", took, 60, "s")


def start_up(repeats: int) -> Measured:
    command = [sys.executable, "-m", "pacdiag", "--help"]
    run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    took = statistics.median(seconds(run) for _ in range(repeats))
    return Measured("`pacdiag --help`", took, 0.3, "s")


def measurements(shrink: int, repeats: int, folder: Path | None) -> Iterator[Measured]:
    yield start_up(repeats)
    yield from csv_against_pandas(200_000 // shrink, 6, repeats)
    yield from csv_against_pandas(100_000 // shrink, 17, repeats)
    yield page_against_diagnosis(4_000 // shrink, repeats)
    yield more_examples(50_000 // shrink, repeats)
    for job in JOBS:
        yield tenfold(job, shrink, repeats)
    yield many_members(max(2, 1_000 // shrink))
    yield memory_mapped(250_000 // shrink, folder)


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure pacdiag on large inputs.")
    parser.add_argument("--repeats", type=int, default=3, help="of the short timings")
    parser.add_argument("--shrink", type=int, default=1, help="divide every input by this")
    parser.add_argument("--folder", type=Path, help="where to put the temporary file")
    args = parser.parse_args()

    print("| | measured | target |\n|---|---|---|")
    missed = False
    for what, value, most, unit in measurements(args.shrink, args.repeats, args.folder):
        missed |= value > most
        print(f"| {what} | {value:.3g} {unit} | {most:g} {unit} |", flush=True)
    print(f"\nTargets: {'missed' if missed else 'met'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
