"""Checkpoints along a run, as members."""

from dataclasses import dataclass

from pacdiag._errors import check_count
from pacdiag.torch.engine.method import Method
from pacdiag.torch.methods.snapshots import Collector


class _Stepper(Collector):
    def _set_up(self) -> None:
        self._keep_evenly(0, self.plan.epochs * self.steps_per_epoch, "steps")


@dataclass(frozen=True, kw_only=True)
class Trajectory(Method):
    """``"trajectory"``: evenly spaced checkpoints of independent ``runs``, run by run."""

    name = "trajectory"
    _stepper = _Stepper

    runs: int = 1

    def _networks(self, members: int) -> int:
        return min(check_count("runs", self.runs), members)
