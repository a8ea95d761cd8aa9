"""Time the majority-vote bounds and their optimisers, and measure the memory of a large case.

    python benchmarks/vote_bounds.py

The exit status is 1 if a target is missed.
"""

import sys
import timeit
import tracemalloc
from functools import partial

import numpy as np

import pacdiag
from pacdiag.bounds.vote import TUNABLE, VOTE_BOUNDS


def make_scores(voters: int, examples: int) -> pacdiag.Scores:
    """Voters of unequal skill on ten classes, who find the same examples hard."""
    rng = np.random.default_rng(0)
    labels, hardness = rng.integers(10, size=examples), rng.beta(0.5, 3, examples)
    votes = np.empty((voters, examples), np.int64)
    for own in votes:
        wrong = rng.random(examples) < hardness * rng.uniform(0.9, 1.2)
        own[:] = (labels + wrong * rng.integers(1, 10, examples)) % 10
    return pacdiag.score(votes=votes, labels=labels)


def all_bounds(scores: pacdiag.Scores) -> None:
    for bound in VOTE_BOUNDS:
        pacdiag.certify(scores, "zero_one", bound=bound)


def main() -> int:
    scores = make_scores(100, 10_000)
    bounds = min(timeit.repeat(partial(all_bounds, scores), number=1, repeat=3))
    fits = {m: timeit.timeit(partial(pacdiag.fit_weights, scores, m), number=1) for m in TUNABLE}
    slowest = max(fits, key=fits.__getitem__)

    tracemalloc.start()
    scores = make_scores(1000, 100_000)
    pacdiag.certify(scores, bound=list(VOTE_BOUNDS), weights=pacdiag.fit_weights(scores).weights)
    gigabytes = tracemalloc.get_traced_memory()[1] / 1e9

    rows = [
        ("100 voters, 10,000 examples: all eleven bounds, a call each", bounds, 0.2, "s"),
        (f"the slowest optimiser there (`{slowest}`)", fits[slowest], 2, "s"),
        ("1,000 voters, 100,000 examples: peak memory, with the int64 votes", gigabytes, 2, "GB"),
    ]
    print("| | measured | target |\n|---|---|---|")
    for name, value, target, unit in rows:
        print(f"| {name} | {value:.2f} {unit} | {target} {unit} |")
    return int(any(value > target for _, value, target, _ in rows))


if __name__ == "__main__":
    sys.exit(main())
