"""When a run stops before its end: at its time limit, or on SIGTERM."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pacdiag._errors import warn
from pacdiag._time_limits import TimeLimit
from pacdiag.torch.engine.distributed import World

#: Agreeing waits for the devices, so within an epoch several processes do it only this often.
_SECONDS_BETWEEN_VOTES = 0.5


class UnfinishedRun(RuntimeWarning):
    """`fit` stopped before the last epoch, or `predict` was given a run that had."""


class Stop:
    """Decides when to stop. All processes must ask at the same points, and get the same answer.

    A process that trains alone reads only the host's clock, and never waits for its device.
    """

    def __init__(self, limit: TimeLimit | None, world: World) -> None:
        self._limit, self._world = limit, world
        #: "SIGTERM" or "the time limit", once the answer has been yes.
        self.cause: str | None = None
        self._terminated = self._warned = False
        self._epochs_done = 0
        self._seconds_per_epoch = self._seconds_to_save = 0.0
        self._steps_between_votes = self._steps_to_vote = 1
        self._last_vote = time.monotonic()

    @contextmanager
    def on_sigterm(self) -> Iterator[None]:
        """Take SIGTERM as a request to stop, and put the previous handler back on leaving.

        Only the main thread can set a handler. A signal that is ignored stays so, and a handler
        that was not set from Python stays too, since it could not be put back.
        """
        previous = signal.getsignal(signal.SIGTERM)
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or previous in (None, signal.SIG_IGN):
            yield
            return
        signal.signal(signal.SIGTERM, self._note_sigterm)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous)
        if self._terminated and self.cause is None:  # too late to stop the run, but not to be lost
            signal.raise_signal(signal.SIGTERM)

    @contextmanager
    def workers_may_die(self) -> Iterator[None]:
        """Stop on the error that a DataLoader raises when SIGTERM has reached its workers too."""
        try:
            yield
        except RuntimeError:
            if not self._terminated:
                raise
            self.cause = "SIGTERM"

    def _note_sigterm(self, *_: object) -> None:
        self._terminated = True

    def epoch_done(self, seconds: float, seconds_to_save: float) -> None:
        """Learn how long an epoch and a checkpoint take. The first epoch must have been saved."""
        if self._limit is not None:
            self._limit._has_progress = True
        if self._epochs_done:  # the first is no guide, since it may have compiled for minutes
            self._seconds_per_epoch = seconds + seconds_to_save
        self._seconds_to_save = seconds_to_save
        self._epochs_done += 1

    def before_epoch(self) -> bool:
        """Say whether to stop, because another epoch like the last would not end in time."""
        return self._decide(self._is_late(self._seconds_per_epoch))

    def after_step(self) -> bool:
        """Say whether to give up the epoch, because it could no longer be saved in time."""
        if self._world.size == 1:
            return self._decide(self._is_late(self._seconds_to_save))
        self._steps_to_vote -= 1
        if self._steps_to_vote:
            return False
        return self._decide(self._is_late(self._seconds_to_save + _SECONDS_BETWEEN_VOTES))

    def _is_late(self, seconds_needed: float) -> bool:
        if self._limit is None:
            return False
        if self._limit._has_progress:
            return self._limit.seconds_left < seconds_needed
        # Stopping now would save nothing, and so would every later call with this limit.
        if self._limit.seconds_left < 0 and not self._warned and self._world.rank == 0:
            self._warned = True
            warn(
                "The time limit has passed before one epoch could be saved. Training goes on to "
                "the end of this epoch, or no call would make progress. Allow more time.",
                RuntimeWarning,
            )
        return False

    def _decide(self, late: bool) -> bool:
        terminated = self._terminated
        if self._world.size > 1:
            terminated, late = self._vote(terminated, late)
        if terminated:
            self.cause = "SIGTERM"
        elif late:
            self.cause = "the time limit"
        return self.cause is not None

    def _vote(self, terminated: bool, late: bool) -> tuple[bool, bool]:
        """Return whether each holds in any process, and agree on the step of the next vote."""
        now = time.monotonic()
        ballot = torch.tensor([terminated, late, now - self._last_vote], device=self._world.device)
        n_terminated, n_late, seconds = self._world.add_up(ballot).tolist()
        steps_taken = self._steps_between_votes - self._steps_to_vote
        if steps_taken:
            steps_per_second = steps_taken * self._world.size / max(seconds, 1e-6)
            self._steps_between_votes = max(1, int(steps_per_second * _SECONDS_BETWEEN_VOTES))
        self._steps_to_vote, self._last_vote = self._steps_between_votes, now
        return n_terminated > 0, n_late > 0
