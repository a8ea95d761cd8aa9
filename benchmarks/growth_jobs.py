"""Jobs that scale.py runs at two sizes, to show that ten times the job costs about ten times.

Each function prepares its input for a size, in a folder of its own, and returns the work to time.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scoring_pass import make_block

import pacdiag

Work = Callable[[], object]


class Job(NamedTuple):
    what: str
    prepare: Callable[[int, Path], Work]
    size: int
    #: The most that ten times the size may cost. Twice linear allows for caches and for noise.
    most: float = 20


def write_csv(path: Path, rows: int, classes: int, digits: int = 6) -> Path:
    logits, labels = make_block(1, rows, classes)
    table = pd.DataFrame(logits[0].astype(np.float64)).add_prefix("logit_")
    table.insert(0, "label", labels)
    table.to_csv(path, index_label="id", float_format=f"%.{digits}g")
    return path


def posterior_draws(draws: int) -> pacdiag.Scores:
    """Return the log-likelihoods of 1,000 points under draws of a Gaussian's mean."""
    rng = np.random.default_rng(0)
    points, means = rng.normal(size=1000), rng.normal(size=(draws, 1)) / 10
    return pacdiag.score(log_likelihoods=-((points - means) ** 2 + np.log(2 * np.pi)) / 2)


def weak_voters(voters: int) -> pacdiag.Scores:
    """Return voters so weak that a good vote needs most of them."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=2000)
    guesses = rng.integers(10, size=(voters, len(labels)))
    votes = np.where(rng.random(guesses.shape) < 0.04, labels, guesses)
    return pacdiag.score(votes=votes, labels=labels, classes=10)


def _columns(size: int, folder: Path) -> Work:
    return partial(pacdiag.load, write_csv(folder / "model.csv", 20, size))


def _rows(size: int, folder: Path) -> Work:
    return partial(pacdiag.load, write_csv(folder / "model.csv", size, 10))


def _files(size: int, folder: Path) -> Work:
    for m in range(size):
        write_csv(folder / f"model{m}.csv", 100, 10)
    return partial(pacdiag.load, folder)


def _long_cell(size: int, folder: Path) -> Work:
    """Both the rows and one cell's length grow, so the file is ten times as large."""
    texts = [f"review {row}" for row in range(size)]
    texts[7] += " word" * (size // 5)
    table = {"text": texts, "label": np.arange(size) % 2, "prob": np.linspace(0.1, 0.9, size)}
    pd.DataFrame(table).to_csv(folder / "model.csv", index_label="id")
    return partial(pacdiag.load, folder / "model.csv")


def _shards(size: int, folder: Path) -> Work:
    logits, labels = make_block(3, 50 * size, 5)
    for shard, rows in enumerate(np.split(np.arange(len(labels)), size)):
        np.savez(folder / f"part{shard}.npz", logits=logits[:, rows], labels=labels[rows])
    return partial(pacdiag.diagnose, pacdiag.Shards(folder))


def _batches(size: int, folder: Path) -> Work:
    """Every batch names classes that no earlier one did."""
    accumulator = pacdiag.Accumulator()
    for batch in range(size):
        names = [f"class {batch} {k}" for k in range(5)]
        accumulator.update(votes=[names, names[::-1]], labels=names)
    return accumulator.scores


def _classes(size: int, folder: Path) -> Work:
    return partial(pacdiag.diagnose, *make_block(4, 2000, size))


def _on_draws(measure: Callable[[pacdiag.Scores], object]) -> Callable[[int, Path], Work]:
    return lambda size, folder: partial(measure, posterior_draws(size))


def _on_voters(measure: Callable[[pacdiag.Scores], object]) -> Callable[[int, Path], Work]:
    return lambda size, folder: partial(measure, weak_voters(size))


JOBS = [
    Job("`load`, columns of a CSV", _columns, 300),
    Job("`load`, rows of a CSV", _rows, 20_000),
    Job("`load`, CSV files", _files, 20),
    Job("`load`, rows and the length of a text cell", _long_cell, 5_000),
    Job("`diagnose`, shards", _shards, 20),
    Job("`Accumulator.scores`, batches of named votes", _batches, 200),
    Job("`diagnose`, classes", _classes, 200),
    Job("`leave_one_out`, draws", _on_draws(pacdiag.leave_one_out), 400),
    Job("`leave_one_out`, voters", _on_voters(pacdiag.leave_one_out), 200),
    Job("`size_curve`, draws", _on_draws(pacdiag.size_curve), 400),
    Job("`embed`, draws", _on_draws(pacdiag.embed), 1000),
    Job("`certify`, voters", _on_voters(partial(pacdiag.certify, bound="tandem")), 400),
    # The greedy search tries every member at every size, which is 100 times the work.
    Job("`prune`, voters of which most are needed", _on_voters(pacdiag.prune), 100, most=200),
]
