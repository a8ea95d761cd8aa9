"""Learning-rate schedules, each laid out over a run's total number of steps."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler

from pacdiag._errors import check_choice

Schedule: TypeAlias = Callable[[Optimizer, int], LRScheduler]


def ramp(start: float, stop: float, left: float, optimizer: Optimizer, steps: int) -> LRScheduler:
    """Fall linearly between two shares of the steps, to the share ``left`` of the first rate."""
    return LambdaLR(
        optimizer, lambda step: float(np.interp(step / steps, [start, stop], [1, left]))
    )


def _steps(optimizer: Optimizer, steps: int) -> LRScheduler:
    """Ortega et al.'s schedule for 250 epochs, scaled: a warm-up, then three cuts to a fifth."""

    def factor(step: int) -> float:
        epoch = 250 * (step + 1) / steps
        return min(epoch, 1) * 0.2 ** sum(epoch > cut for cut in (75, 150, 200))

    return LambdaLR(optimizer, factor)


_BY_NAME: dict[str, Schedule | None] = {
    "constant": None,
    "cosine": CosineAnnealingLR,
    "ramp": partial(ramp, 0.5, 0.9, 0.01),
    "steps": _steps,
}


def schedule_named(schedule: str | Schedule | None) -> Schedule | None:
    if schedule is None or callable(schedule):
        return schedule
    check_choice("schedule", schedule, _BY_NAME)
    return _BY_NAME[schedule]
