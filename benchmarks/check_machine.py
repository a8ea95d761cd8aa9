"""Check a new machine: the GPU tests, the training benchmark, then runs of the regime figure.

    python benchmarks/check_machine.py --out DIR [--time-limit 20m] [--data DIR]

It needs no installation and downloads nothing. The figure's runs are at the paper's budget, on
whichever CIFAR sets are present, and the same command continues them. DIR gets a log of each step,
summary.txt and regime.json. The exit status is 0 if no step failed, 1 if one did, and 2 for
unusable input. Runs that are left for want of time are no failure.
"""

import argparse
import contextlib
import os
import platform
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

STARTED = time.monotonic()  # before torch is imported, which can take a while on a new machine
ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import torch  # noqa: E402

from pacdiag import InputError  # noqa: E402
from pacdiag._storage import make_folder  # noqa: E402
from pacdiag.torch import TimeLimit, datasets  # noqa: E402
from pacdiag.torch.engine import checkpoints, devices  # noqa: E402
from paper_figures import regime, results  # noqa: E402

STEPS = ("tests", "benchmark", "figure")
CACHE = Path(os.environ.get("PACDIAG_CACHE") or "~/.cache/pacdiag").expanduser()
#: Reading a data set before a run, and predicting after it, cannot be cut short.
SECONDS_SPARED = 15
MOST_LOG_BYTES = 2**20


class Outcome(NamedTuple):
    verdict: str  # "passed", "FAILED" or "skipped"
    detail: str


def run_logged(arguments: Sequence[str], log: Path, limit: TimeLimit) -> Outcome:
    """Run Python in the checkout, with its output in ``log``. The detail is its last line."""
    if limit.seconds_left <= 0:
        return Outcome("FAILED", "no time was left to start it")
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    try:
        with log.open("wb") as stream:
            status = subprocess.run(
                [sys.executable, "-u", *arguments],
                cwd=ROOT,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
                stdout=stream,
                stderr=subprocess.STDOUT,
                timeout=limit.seconds_left,
            ).returncode
    except subprocess.TimeoutExpired:
        return Outcome("FAILED", "it did not end within the time limit")
    finally:
        log.write_bytes(log.read_bytes()[-MOST_LOG_BYTES:])
    last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
    return Outcome("FAILED" if status else "passed", last_line or f"exit status {status}")


def gpu_tests(device: torch.device, log: Path, limit: TimeLimit) -> Outcome:
    if device.type != "cuda":
        return Outcome("skipped", "there is no CUDA device")
    # Collecting only these is quicker, and needs none of the packages that other tests import.
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    marked = [str(file) for file in files if "pytest.mark.gpu" in file.read_text("utf-8")]
    pytest = ["-m", "pytest", "-m", "gpu", "-q", "--tb=short", "-p", "no:cacheprovider"]
    outcome = run_logged([*pytest, *marked], log, limit)
    if outcome.verdict == "passed" and "passed" not in outcome.detail:
        return Outcome("FAILED", f"no test ran: {outcome.detail}")
    return outcome


def benchmark(device: torch.device, quick: bool, log: Path, limit: TimeLimit) -> Outcome:
    arguments = ["benchmarks/training_step.py", "--device", str(device)]
    if quick:
        arguments += ["--quick", "--only", "4 MLPs"]
    return run_logged(arguments, log, limit)


def cifars_in(folders: Sequence[Path]) -> dict[str, Path]:
    """Return the folder of each CIFAR set that one of these holds. A damaged set raises."""
    found: dict[str, Path] = {}
    for folder in folders:
        for name in {"cifar10", "cifar100"} - found.keys():
            try:
                datasets.load(name, folder)
            except InputError as error:
                if error.code != "dataset_not_found":
                    raise
            else:
                found[name] = folder
    return found


def figure_runs(args: argparse.Namespace, limit: TimeLimit) -> Outcome:
    """Add runs to a copy of the stored results, which can then take their place."""
    folders = [args.data] if args.data else [Path("/usr/share/datasets"), CACHE]
    present = cifars_in(folders)
    if not present:
        places = " or ".join(map(str, folders))
        return Outcome("FAILED" if args.data else "skipped", f"no CIFAR set is in {places}")
    budget = "quick" if args.quick else "paper"
    jobs = [
        job
        for name, folder in sorted(present.items())
        for job in regime.jobs(budget, folder)
        if job.key.startswith(f"{name}-") and args.only in job.key
    ]
    if not jobs:
        return Outcome("FAILED", f"no run on {' or '.join(present)} has {args.only!r} in its key")

    stored, path = results.STORED / "regime.json", args.out / "regime.json"
    if not path.exists():
        shutil.copyfile(stored, path)
    wanted = results.missing(path, results.missing(stored, jobs, budget), budget)
    wanted.sort(key=lambda job: job.seed)  # so that a few runs cover every case
    if limit.seconds_left <= SECONDS_SPARED:
        return Outcome("skipped", f"no time was left; runs still missing: {len(wanted)}")
    limit = TimeLimit(limit.seconds_left - SECONDS_SPARED)
    left = results.complete(path, wanted, budget, args.checkpoints, args.data_note, limit)
    made = [job for job in wanted if job not in left]
    for job in made:  # or a later check would read this run back, and train nothing
        (args.checkpoints / budget / job.key / checkpoints.NAME).unlink(missing_ok=True)
    counts = f"runs made: {len(made)}, still missing: {len(left)}"
    return Outcome("passed", f"{' and '.join(sorted(present))} at the {budget} budget; {counts}")


def figure(args: argparse.Namespace, log: Path, limit: TimeLimit) -> Outcome:
    with log.open("w", buffering=1, encoding="utf-8") as stream, contextlib.redirect_stderr(stream):
        try:
            return figure_runs(args, limit)
        except Exception as error:  # whatever fails on a new machine belongs in the summary
            traceback.print_exc()
            return Outcome("FAILED", repr(error)[:300])


def arguments_in(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="for a few small result files")
    add("--time-limit", default="30m", metavar="TIME", help="for all the steps (default: 30m)")
    add("--steps", nargs="+", choices=STEPS, default=STEPS, help="(default: all)")
    add("--need-gpu", action="store_true", help="fail if there is no CUDA device")
    add("--quick", action="store_true", help="only check that the benchmark and the figure run")
    add("--data", type=Path, metavar="DIR", help=f"(default: /usr/share/datasets or {CACHE})")
    add("--data-note", default="", metavar="TEXT", help="how that copy differs from the official")
    add("--only", default="", metavar="TEXT", help="make only the runs whose key contains this")
    add(
        "--checkpoints",
        type=Path,
        default=CACHE / "check-machine",
        metavar="DIR",
        help="for the unfinished run (default: %(default)s)",
    )
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None, started: float | None = None) -> int:
    args = arguments_in(argv)
    try:
        limit = TimeLimit(args.time_limit, since=started)
        make_folder(args.out)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    device = devices.choose_device(None)
    has_gpu = device.type == "cuda"
    if args.need_gpu and not has_gpu:
        print(f"FAILED: torch {torch.__version__} finds no CUDA device.")
        return 1

    outcomes: dict[str, Outcome] = {}
    for step in (step for step in STEPS if step in args.steps):
        log = args.out / f"{step}.log"
        print(f"Starting the {step}; see {log}", flush=True)
        if step == "tests":
            outcomes[step] = gpu_tests(device, log, limit)
        elif step == "benchmark":
            outcomes[step] = benchmark(device, args.quick, log, limit)
        elif "tests" in outcomes and outcomes["tests"].verdict == "FAILED":
            outcomes[step] = Outcome("skipped", "numbers from this machine could not be trusted")
        else:
            outcomes[step] = figure(args, log, limit)

    failed = any(outcome.verdict == "FAILED" for outcome in outcomes.values())
    hardware = torch.cuda.get_device_name(device) if has_gpu else f"{platform.machine()} {device}"
    lines = [f"{hardware}, torch {torch.__version__}, Python {platform.python_version()}"]
    lines += [f"{step}: {verdict} ({detail})" for step, (verdict, detail) in outcomes.items()]
    lines.append("A check FAILED." if failed else "No check failed.")
    summary = "\n".join(lines)
    (args.out / "summary.txt").write_text(f"{summary}\n", "utf-8")
    print(f"\n{summary}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(started=STARTED))
