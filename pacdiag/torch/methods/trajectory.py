"""Checkpoints along a run, as members."""

import math
from dataclasses import dataclass

from torch import nn

from pacdiag._errors import InputError, check_count
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import copied, snapshot
from pacdiag.torch.engine.stepping import Stepper


def evenly(first: int, last: int, count: int, what: str) -> set[int]:
    """Return ``count`` evenly spaced numbers after ``first``, ending with ``last``."""
    if last - first < count:
        raise InputError(
            f"{count:,} members from each network need as many {what}, and there are "
            f"{last - first:,}. Train for more epochs, or ask for fewer members."
        )
    return {first + (last - first) * k // count for k in range(1, count + 1)}


class Collector(Stepper):
    """Keeps every network's weights at the chosen steps."""

    _chosen: set[int]

    @property
    def _each(self) -> int:
        return math.ceil(self.plan.members / len(self.ensemble))

    def after_step(self, step: int) -> None:
        if step in self._chosen:
            self.state.setdefault("kept", []).append([snapshot(net) for net in self.ensemble])

    def finish(self) -> list[nn.Module]:
        """Return each network's snapshots in order, without the earliest if there are too many."""
        kept = [(m, t) for t in range(len(self.state["kept"])) for m in range(len(self.ensemble))]
        chosen = sorted(kept[-self.plan.members :])
        self.origins = [m for m, _ in chosen]
        return [copied(self.ensemble[m], self.state["kept"][t][m]) for m, t in chosen]


class _Stepper(Collector):
    def _set_up(self) -> None:
        self._chosen = evenly(0, self.plan.epochs * self.steps, self._each, "steps")


@dataclass(frozen=True, kw_only=True)
class Trajectory(Method):
    """``"trajectory"``: evenly spaced checkpoints of independent ``runs``, run by run."""

    name = "trajectory"
    _stepper = _Stepper

    runs: int = 1

    def _networks(self, members: int) -> int:
        return min(check_count("runs", self.runs), members)
