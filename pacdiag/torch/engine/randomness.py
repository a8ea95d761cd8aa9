"""Seeds derived from one seed, and random states that are put back afterwards."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

#: What a derived seed is for, so that no two uses share a stream.
START, ORDER, NOISE, DRAWS = range(4)


def derived(seed: int, *path: int) -> int:
    """Return an independent seed. Unlike ``seed + member``, runs never share members."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1, np.uint64)[0] >> 1)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators, which users' code draws from, and restore them on leaving."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    if device is None or device.type == "cpu":
        fork = torch.random.fork_rng([])
    else:
        fork = torch.random.fork_rng([device.index or 0], device_type=device.type)
    try:
        with fork:
            torch.default_generator.manual_seed(seed)
            if device is not None and device.type == "cuda":
                torch.cuda.default_generators[device.index or 0].manual_seed(seed)
            elif device is not None and device.type != "cpu":
                torch.get_device_module(device).manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
