"""Members that are snapshots of the networks along a run, as trajectories and samplers give."""

import math

from torch import nn

from pacdiag._errors import InputError
from pacdiag.torch.engine.method import Stepper
from pacdiag.torch.engine.modules import copied, snapshot


class Collector(Stepper):
    """Keeps every network's weights at some steps. A subclass's `_set_up` calls `_keep_evenly`."""

    _kept_steps: set[int]

    def _keep_evenly(self, first: int, last: int, what: str) -> None:
        """Choose evenly spaced steps after ``first``, ending with ``last``.

        If there are too few for the members, the error calls them ``what``.
        """
        count, available = math.ceil(self.plan.members / len(self.ensemble)), last - first
        if available < count:
            raise InputError(
                f"{count:,} members from each network need as many {what}, and there are "
                f"{available:,}. Train for more epochs, or ask for fewer members.",
                code="run_too_short",
                method=self.method.name,
            )
        self._kept_steps = {first + available * k // count for k in range(1, count + 1)}

    def after_step(self, step: int) -> None:
        if step in self._kept_steps:
            self.state.setdefault("kept", []).append([snapshot(net) for net in self.ensemble])

    def finish(self) -> list[nn.Module]:
        """Return each network's snapshots in order, without the earliest if there are too many."""
        kept = self.state["kept"]
        by_time = [(m, time) for time in range(len(kept)) for m in range(len(self.ensemble))]
        chosen = sorted(by_time[-self.plan.members :])
        self.origins = [m for m, _ in chosen]
        return [copied(self.ensemble[m], kept[time][m]) for m, time in chosen]
